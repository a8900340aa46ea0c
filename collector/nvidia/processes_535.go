//go:build linux && cgo

package nvidia

/*
#cgo LDFLAGS: -ldl
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>

static int list_processes(const char *symbol, void *device, unsigned *count, void *records) {
	int (*list)(void *, unsigned *, void *) = dlsym(RTLD_DEFAULT, symbol);
	return list(device, count, records);
}
*/
import "C"

import (
	"reflect"
	"unsafe"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// A longProcessRecord is the 32 bytes that drivers 535.43 to 535.86 write for each process, where all others write 24.
// go-nvml would let them write past its buffer, and misread every process after the first.
type longProcessRecord struct {
	nvml.ProcessInfo
	_ uint64 // Memory that confidential computing protects.
}

// maxProcesses bounds a count that comes from the driver.
const maxProcesses = 1 << 16

// writesLongRecords reports whether a function that lists processes writes a longProcessRecord for each.
func (drv *driver) writesLongRecords(symbol string) bool {
	early535 := drv.versionAtLeast(535, 0).Or(false) && !drv.versionAtLeast(535, 98).Or(false)
	if !early535 || !drv.lib.has(symbol+"_v3") {
		return false
	}
	// Vulkan betas kept the number 535.43 long after the fix, which moved the long record to this function.
	return !drv.lib.has("nvmlDeviceGetRunningProcessDetailList")
}

// processLister returns the function that reads one of a device's lists: go-nvml's usual one, if the driver allows.
func (drv *driver) processLister(symbol string, handle nvml.Device, usual listFunc) listFunc {
	if !drv.writesLongRecords(symbol) {
		return usual
	}
	return func() ([]nvml.ProcessInfo, nvml.Return) { return listLongRecords(symbol+"_v3", handle) }
}

// listLongRecords calls a symbol, which the library must have.
func listLongRecords(symbol string, handle nvml.Device) ([]nvml.ProcessInfo, nvml.Return) {
	name := C.CString(symbol)
	defer C.free(unsafe.Pointer(name))
	// go-nvml exports the field that holds the C handle, but not its struct.
	device := reflect.ValueOf(handle).FieldByName("Handle").UnsafePointer()

	for room := 16; room <= maxProcesses; room *= 4 {
		records := make([]longProcessRecord, room)
		count := C.uint(room)
		ret := nvml.Return(C.list_processes(name, device, &count, unsafe.Pointer(&records[0])))
		if ret == nvml.ERROR_INSUFFICIENT_SIZE {
			continue
		}
		if ret != nvml.SUCCESS {
			return nil, ret
		}
		var processes []nvml.ProcessInfo
		for _, record := range records[:min(int(count), room)] {
			processes = append(processes, record.ProcessInfo)
		}
		return processes, nvml.SUCCESS
	}
	return nil, nvml.ERROR_INSUFFICIENT_SIZE
}
