package child

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/windows"
)

// startingBytes allows for the memory that the process has committed when it starts.
const startingBytes = 64 << 20

// limitMemory puts the process in a job object that bounds its committed memory. The job lasts as long as the process.
func limitMemory(extraBytes uint64) error {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_PROCESS_MEMORY
	limits.ProcessMemoryLimit = uintptr(startingBytes + extraBytes)
	// The call takes the address as a number, so the value must not move meanwhile.
	var pinner runtime.Pinner
	pinner.Pin(&limits)
	defer pinner.Unpin()
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err != nil {
		return err
	}
	return windows.AssignProcessToJobObject(job, windows.CurrentProcess())
}
