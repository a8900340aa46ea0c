//go:build linux

package fakenvml

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// A Meter is a libnvidia-ml.so.1 that passes each call on to another library, real or not.
// It counts the calls, and can delay them.
type Meter struct {
	// Dir is the folder to put in LD_LIBRARY_PATH.
	Dir   string
	state *os.File
}

// No function of NVML takes a floating-point value or more than eight words, so one form of wrapper does for all.
const meterSource = `#include <dlfcn.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>
static struct { _Atomic long calls, micros; } *state;
static void *behind;
__attribute__((constructor)) static void start(void) {
    state = mmap(0, sizeof *state, PROT_READ | PROT_WRITE, MAP_SHARED, open(%q, O_RDWR), 0);
    behind = dlopen(%q, RTLD_LAZY | RTLD_DEEPBIND);
}
#define WRAP(name) long name(long a, long b, long c, long d, long e, long f, long g, long h) { \
    static long (*_Atomic next)(long, long, long, long, long, long, long, long); \
    if (!next) next = dlsym(behind, #name); \
    state->calls++; \
    if (state->micros) usleep(state->micros); \
    return next(a, b, c, d, e, f, g, h); \
}
`

// NewMeter builds one in dir, in front of a library.
func NewMeter(dir, library string) (*Meter, error) {
	file, err := elf.Open(library)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	symbols, err := file.DynamicSymbols()
	if err != nil {
		return nil, err
	}
	state, err := os.Create(filepath.Join(dir, "state"))
	if err != nil {
		return nil, err
	}
	m := &Meter{Dir: dir, state: state}
	source := fmt.Appendf(nil, meterSource, m.state.Name(), library)
	for _, s := range symbols {
		if strings.HasPrefix(s.Name, "nvml") && s.Section != elf.SHN_UNDEF && elf.ST_TYPE(s.Info) == elf.STT_FUNC {
			source = fmt.Appendf(source, "WRAP(%s)\n", s.Name)
		}
	}
	sourcePath := filepath.Join(dir, "meter.c")
	if err := os.WriteFile(sourcePath, source, 0o600); err != nil {
		return nil, err
	}
	output := filepath.Join(dir, "libnvidia-ml.so.1")
	if _, err := run("gcc", "-shared", "-fPIC", "-O1", "-o", output, sourcePath, "-ldl"); err != nil {
		return nil, err
	}
	return m, m.Delay(0)
}

// Calls returns how many there have been.
func (m *Meter) Calls() (n int64, err error) {
	var word [8]byte
	_, err = m.state.ReadAt(word[:], 0)
	return int64(binary.NativeEndian.Uint64(word[:])), err
}

// Delay makes each call take longer.
func (m *Meter) Delay(d time.Duration) error {
	_, err := m.state.WriteAt(binary.NativeEndian.AppendUint64(nil, uint64(d.Microseconds())), 8)
	return err
}
