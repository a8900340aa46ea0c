package smireport

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
)

// noHandle matches the three ways in which drivers name a GPU that they cannot open:
// "GPU 0000:3B:00.0: ", "GPU0000:3B:00.0: " and "GPU1: 0000:3B:00.0: ".
var noHandle = regexp.MustCompile(`(?mi)^\s*Unable +to +determine +the +device +handle +for\s+GPU\s*(?:(\d{1,3}):\s+)?(?:([0-9a-f]+:[0-9a-f]+:[0-9a-f]+\.[0-7]):\s*)?(.*)$`)

// unreachable returns the GPUs that nvidia-smi complained about instead of reporting.
func unreachable(text string) (entries []Entry) {
	text, _, _ = strings.Cut(text, "<process_name>") // A name may hold any lines.
	if !strings.Contains(text, "determine") {
		return nil
	}
	for _, match := range noHandle.FindAllStringSubmatch(text, MaxGPUs) {
		e := Entry{Err: fmt.Errorf("nvidia-smi cannot open the GPU: %.100q", strings.TrimSpace(match[3]))}
		if strings.Contains(match[3], "GPU is lost") {
			e.Err = gpu.ErrLost
		}
		if index, err := strconv.Atoi(match[1]); err == nil {
			e.Device.Index = gpu.Some(index)
		}
		if e.Device.PCIBusID, _ = gpu.ParsePCIBusID(match[2]); e.Device.PCIBusID != "" || e.Device.Index.Present() {
			entries = append(entries, e)
		}
	}
	return entries
}

var corruptInfoROM = regexp.MustCompile(`(?mi)^\s*WARNING: +infoROM +is +corrupted +at +gpu +([0-9a-f]+:[0-9a-f]+:[0-9a-f]+\.[0-7])`)

// corruptInfoROMs returns the addresses of the GPUs about whose infoROM nvidia-smi warned.
func corruptInfoROMs(text string) (addresses []string) {
	text, _, _ = strings.Cut(text, "<process_name>")
	if !strings.Contains(text, "infoROM") {
		return nil
	}
	for _, match := range corruptInfoROM.FindAllStringSubmatch(text, MaxGPUs) {
		if address, ok := gpu.ParsePCIBusID(match[1]); ok {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// complaints are what nvidia-smi prints in place of a whole report.
var complaints = []struct {
	words string
	err   gpu.DriverError
}{
	{"version mismatch", gpu.DriverError{Reason: gpu.ReasonVersionMismatch, Message: "the library and the kernel module differ in version; reload the module or reboot"}},
	{"communicate with the NVIDIA driver", gpu.DriverError{Reason: gpu.ReasonDriverNotLoaded, Message: "the driver is not loaded"}},
	{"Driver Not Loaded", gpu.DriverError{Reason: gpu.ReasonDriverNotLoaded, Message: "the driver is not loaded"}},
	{"find libnvidia-ml", gpu.DriverError{Reason: gpu.ReasonLibraryNotFound, Message: "nvidia-smi cannot find NVML; install the NVIDIA driver"}},
	{"NVML: Insufficient Permissions", gpu.DriverError{Reason: gpu.ReasonNoPermission, Message: "nvidia-smi may not open the GPUs"}},
	{"blocked by the operating system", gpu.DriverError{Reason: gpu.ReasonNoPermission, Message: "nvidia-smi may not open the GPUs"}},
	{"Unable to determine the number of GPUs", gpu.DriverError{Reason: gpu.ReasonOther, Message: "nvidia-smi cannot count the GPUs"}},
	{"Failed to initialize NVML", gpu.DriverError{Reason: gpu.ReasonOther, Message: "nvidia-smi cannot initialise NVML"}},
}

// ErrNotAReport is the error for text that holds no report, nor any part of one.
var ErrNotAReport = errors.New("not a report of nvidia-smi; save one with: nvidia-smi -q > FILE")

func whyNoGPUs(text string, isReport bool) error {
	for _, c := range complaints {
		if strings.Contains(text, c.words) {
			return fmt.Errorf("no report, only an error: %w", &c.err)
		}
	}
	switch {
	case isReport, strings.Contains(text, "No devices were found"), strings.Contains(text, "No devices found"):
		return ErrNoDevices
	case strings.Contains(text, "| NVIDIA-SMI "):
		return fmt.Errorf("this is the summary table, which is %w", ErrNotAReport)
	}
	return ErrNotAReport
}
