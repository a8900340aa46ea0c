//go:build linux && cgo

package nvidia

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gputl/gputl/collector/gpu"
)

// A bus holds the addresses of the GPUs on the PCI bus, by the kernel driver that is bound to them.
type bus struct {
	nvidiaDriver []string
	noDriver     []string
	otherDriver  []string
}

// scanBus reads only what the kernel has cached, so a broken GPU cannot block it.
func scanBus(sysfs string) bus {
	var b bus
	root := filepath.Join(sysfs, "bus/pci/devices")
	entries, _ := os.ReadDir(root) // With no sysfs there is nothing to compare.
	for _, entry := range entries {
		dir := filepath.Join(root, entry.Name())
		address, ok := gpu.ParsePCIBusID(entry.Name())
		if !ok || !isGPU(dir) {
			continue
		}
		link, err := os.Readlink(filepath.Join(dir, "driver"))
		switch {
		case err != nil:
			b.noDriver = append(b.noDriver, address)
		case filepath.Base(link) == "nvidia":
			b.nvidiaDriver = append(b.nvidiaDriver, address)
		default:
			b.otherDriver = append(b.otherDriver, address)
		}
	}
	return b
}

// compareBus sorts the GPUs on the bus into those that NVML ought to list, and those that it need not.
func (drv *driver) compareBus(into *gpu.Inventory) {
	b := scanBus(drv.sysfs)
	into.Expected = b.noDriver
	into.Withheld = b.otherDriver

	bound := len(b.nvidiaDriver)
	listsTooFew := drv.count < bound
	// A container sees the host's whole bus, but only the device files of its own GPUs.
	usable := bound
	if listsTooFew {
		usable = usableDeviceFiles(drv.dev)
	}
	for _, address := range b.nvidiaDriver {
		// NVML makes its list at init, so it lacks a GPU that has come back from a virtual machine since.
		boundAfterInit := listsTooFew && !slices.Contains(drv.boundAtInit, address)
		switch {
		case boundAfterInit:
			into.Stale = true
			into.Withheld = append(into.Withheld, address)
		case usable >= bound:
			into.Expected = append(into.Expected, address)
		case usable <= drv.count:
			into.Withheld = append(into.Withheld, address)
		default:
			// One of the container's own GPUs is gone. The bus does not show which, so no address is named.
		}
	}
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
		minor, hasPrefix := strings.CutPrefix(entry.Name(), "nvidia")
		_, err := strconv.Atoi(minor)
		isGPUFile := hasPrefix && err == nil
		if isGPUFile && mayOpen(filepath.Join(dev, entry.Name())) == nil {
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
