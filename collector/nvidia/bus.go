//go:build linux && cgo

package nvidia

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gputl/gputl/collector/gpu"
)

// scanBus sorts the GPUs on the PCI bus into those that NVML, which lists
// count of them, ought to list, and those that it need not. It reads only what
// the kernel has cached, so a broken GPU cannot block it.
func scanBus(sysfs, dev string, count int) (expected, withheld []string) {
	root := filepath.Join(sysfs, "bus/pci/devices")
	entries, _ := os.ReadDir(root) // With no sysfs there is nothing to compare.
	var bound []string
	for _, entry := range entries {
		dir := filepath.Join(root, entry.Name())
		address, ok := gpu.ParsePCIBusID(entry.Name())
		if !ok || !isGPU(dir) {
			continue
		}
		switch link, err := os.Readlink(filepath.Join(dir, "driver")); {
		case err != nil:
			expected = append(expected, address)
		case filepath.Base(link) == "nvidia":
			bound = append(bound, address)
		default:
			withheld = append(withheld, address)
		}
	}
	// A container sees the host's whole bus, but only the device files of its own GPUs.
	if count < len(bound) && usableDeviceFiles(dev) < len(bound) {
		return expected, append(withheld, bound...)
	}
	return append(expected, bound...), withheld
}

// isGPU tells a GPU from NVIDIA's other functions: NVSwitch bridges, audio, and virtual GPUs.
func isGPU(dir string) bool {
	if attribute(dir, "vendor") != "0x10de" || !strings.HasPrefix(attribute(dir, "class"), "0x03") {
		return false
	}
	_, err := os.Lstat(filepath.Join(dir, "physfn"))
	return err != nil
}

func usableDeviceFiles(dev string) (usable int) {
	entries, _ := os.ReadDir(dev)
	for _, entry := range entries {
		minor, ok := strings.CutPrefix(entry.Name(), "nvidia")
		if _, err := strconv.Atoi(minor); ok && err == nil && mayOpen(filepath.Join(dev, entry.Name())) == nil {
			usable++
		}
	}
	return usable
}

// mayOpen asks the kernel, and so the device cgroup, without waking the GPU as an open would.
func mayOpen(path string) error { return unix.Access(path, unix.R_OK|unix.W_OK) }

func numaNode(sysfs, address string) gpu.Optional[int] {
	node, err := strconv.Atoi(attribute(filepath.Join(sysfs, "bus/pci/devices", address), "numa_node"))
	if err != nil || node < 0 {
		return gpu.Optional[int]{}
	}
	return gpu.Some(node)
}

// attribute returns a one-line file of sysfs or procfs, or "".
func attribute(dir, name string) string {
	data, _ := os.ReadFile(filepath.Join(dir, name))
	return strings.TrimSpace(string(data))
}
