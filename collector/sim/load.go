package sim

import (
	"fmt"
	"math"
	"time"
)

const (
	// jobLength is how long a mixed load keeps to one kind of work.
	jobLength = 10 * time.Minute
	// burstLength is how long a bursty load stays on or off.
	burstLength = 7 * time.Second
	// firstPID is past the highest that Linux gives, so that no simulated process is taken for a real one.
	firstPID = 5_000_000
)

// work is what a GPU, or one slice, is asked to do at a moment.
type work struct {
	pid  int // 0 if there is no process.
	name string
	// These are shares, from 0 to 1.
	utilization, memory float64
	// intensity is how much of the GPU's power and tensor cores the busy time uses.
	intensity float64
}

// workAt is a function of its arguments alone, so that the load does not depend on when it is read.
func workAt(load Load, seed, stream uint64, t time.Duration) work {
	job := uint64(0)
	if load == Mixed {
		// Jobs on different GPUs do not all end at once.
		job = 1 + uint64(float64(t)/float64(jobLength)+noise(seed, stream))
		switch pick := noise(seed, stream, job, 1); {
		case pick < 0.65:
			load = Busy
		case pick < 0.85:
			load = Bursty
		default:
			load = Idle
		}
	}
	if load == Idle {
		return work{}
	}
	// A fixed load is one job across the machine. A mixed one is a job of its own on each GPU.
	jobSeed := seed
	if job > 0 {
		jobSeed = hash(seed, stream, job)
	}
	w := work{pid: firstPID + int(hash(seed, stream, job)%1_000_000), memory: 0.45 + 0.5*noise(jobSeed, 2)}
	jitter := noise(seed, stream, uint64(t/time.Second), 3)
	if load == Busy {
		w.name, w.utilization, w.intensity = "train", 1-0.06*jitter, 0.8+0.28*noise(jobSeed, 4)
		return w
	}
	w.name, w.intensity = "serve", 0.7
	if level := noise(seed, stream, uint64(t/burstLength), 5); level > 0.4 {
		w.utilization = level * (0.9 + 0.1*jitter)
	}
	return w
}

// hash mixes its arguments with the finaliser of SplitMix64.
func hash(parts ...uint64) (h uint64) {
	for _, part := range parts {
		h += part + 0x9e3779b97f4a7c15
		h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
		h = (h ^ h>>27) * 0x94d049bb133111eb
		h ^= h >> 31
	}
	return h
}

// noise is hash as a number from 0 up to 1.
func noise(parts ...uint64) float64 { return math.Ldexp(float64(hash(parts...)>>11), -53) }

// A Job is work that a scheduler has put on a GPU, or on each of its slices. The zero Job is none.
type Job struct {
	// Its utilisation wanders between these two.
	LowRatio, HighRatio float64
	MemoryRatio         float64
}

// SetJob replaces a GPU's load with a job, for good. An id is an index, a UUID or a PCI address.
func (s *Source) SetJob(id string, job Job) error {
	d, err := s.find(id)
	if err != nil {
		return err
	}
	if !(job.LowRatio >= 0 && job.LowRatio <= job.HighRatio && job.HighRatio <= 1 && job.MemoryRatio >= 0 && job.MemoryRatio <= 1) {
		return fmt.Errorf("a job's ratios are from 0 to 1, with the low one first, not %v", job)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	d.advance(s.now())
	d.job = &job
	d.respond()
	return nil
}

func (j *Job) workAt(seed, stream uint64, t time.Duration) work {
	if *j == (Job{}) {
		return work{}
	}
	share := j.LowRatio + (j.HighRatio-j.LowRatio)*noise(seed, stream, uint64(t/burstLength), 3)
	return work{pid: firstPID + int(hash(seed, stream)%1_000_000), name: "train", utilization: share, memory: j.MemoryRatio, intensity: 0.9}
}
