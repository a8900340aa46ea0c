package smi

import "time"

func WithListLimit(d time.Duration) Option { return func(l *live) { l.listLimit = d } }
