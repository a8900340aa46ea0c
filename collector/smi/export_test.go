package smi

import "time"

func WithDiscoverTimeout(d time.Duration) Option { return func(l *live) { l.discoverTimeout = d } }
