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

// A bus is the GPUs on the PCI bus, by the kernel driver that has them.
type bus struct {
	nvidia, none, other []string
}

// scanBus reads only what the kernel has cached, so a broken GPU cannot block it.
func scanBus(sysfs string) (b bus) {
	root := filepath.Join(sysfs, "bus/pci/devices")
	entries, _ := os.ReadDir(root) // With no sysfs there is nothing to compare.
	for _, entry := range entries {
		dir := filepath.Join(root, entry.Name())
		address, ok := gpu.ParsePCIBusID(entry.Name())
		if !ok || !isGPU(dir) {
			continue
		}
		switch link, err := os.Readlink(filepath.Join(dir, "driver")); {
		case err != nil:
			b.none = append(b.none, address)
		case filepath.Base(link) == "nvidia":
			b.nvidia = append(b.nvidia, address)
		default:
			b.other = append(b.other, address)
		}
	}
	return b
}

// compareBus sorts the GPUs on the bus into those that NVML ought to list, and those that it need not.
func (n *driver) compareBus(into *gpu.Inventory) {
	b := scanBus(n.sysfs)
	into.Expected, into.Withheld = b.none, b.other
	// A container sees the host's whole bus, but only the device files of its own GPUs.
	usable := len(b.nvidia)
	if n.count < len(b.nvidia) {
		usable = usableDeviceFiles(n.dev)
	}
	for _, address := range b.nvidia {
		// NVML makes its list at init, so it lacks a GPU that came back from a virtual machine since.
		late := n.count < len(b.nvidia) && !slices.Contains(n.boundAtInit, address)
		into.Stale = into.Stale || late
		switch {
		case usable >= len(b.nvidia) && !late:
			into.Expected = append(into.Expected, address)
		case late || usable <= n.count:
			into.Withheld = append(into.Withheld, address)
		default: // One of the container's own is gone, and only those who knew it can say which.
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
