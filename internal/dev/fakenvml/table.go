//go:build linux

package fakenvml

import (
	"bytes"
	"hash/fnv"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"
)

// These mirror c/table.h.
const (
	slots                = 1 << 14
	free, isSet, isUnset = 0, 1, 2
)

type entry struct {
	state, number atomic.Int64
	key           [80]byte
	text          [96]byte
}

// A table is a hash table in a file that the library maps too. Only this side adds keys.
type table struct {
	mu      sync.Mutex
	entries []entry
}

func (t *table) create(path string) error {
	size := slots * int(unsafe.Sizeof(entry{}))
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	if err := f.Truncate(int64(size)); err != nil {
		return err
	}
	data, err := syscall.Mmap(int(f.Fd()), 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	if err != nil {
		return err
	}
	t.entries = unsafe.Slice((*entry)(unsafe.Pointer(&data[0])), slots)
	return nil
}

// entry returns the entry for key, which is unset if it is new.
func (t *table) entry(key string) *entry {
	t.mu.Lock()
	defer t.mu.Unlock()
	hash := fnv.New32a()
	hash.Write([]byte(key))
	for i := hash.Sum32(); ; i++ {
		e := &t.entries[i%slots]
		if e.state.Load() == free {
			copy(e.key[:len(e.key)-1], key)
			e.state.Store(isUnset)
		}
		if stored, _, _ := bytes.Cut(e.key[:], []byte{0}); string(stored) == key {
			return e
		}
	}
}

// unsetAll unsets every key that starts with prefix.
func (t *table) unsetAll(prefix string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range t.entries {
		if e := &t.entries[i]; e.state.Load() == isSet && bytes.HasPrefix(e.key[:], []byte(prefix)) {
			e.state.Store(isUnset)
		}
	}
}
