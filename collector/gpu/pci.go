package gpu

import (
	"fmt"
	"strconv"
	"strings"
)

// ParsePCIBusID turns a PCI address, as NVML, the kernel log or lspci writes
// it, into the form of sysfs: "0000:9b:00.0". The domain and function may be
// left out, and "pci:" may stand in front.
func ParsePCIBusID(s string) (string, bool) {
	s = strings.TrimPrefix(strings.ToLower(s), "pci:")
	s, function, dotted := strings.Cut(s, ".")
	if !dotted {
		function = "0"
	}
	parts := append(strings.Split(s, ":"), function)
	if len(parts) == 3 {
		parts = append([]string{"0"}, parts...)
	}
	if len(parts) != 4 {
		return "", false
	}
	// The parts are the domain, the bus, the device and the function.
	var numbers [4]uint64
	for i, bits := range [4]int{32, 8, 5, 3} {
		number, err := strconv.ParseUint(parts[i], 16, bits)
		if err != nil {
			return "", false
		}
		numbers[i] = number
	}
	return fmt.Sprintf("%04x:%02x:%02x.%x", numbers[0], numbers[1], numbers[2], numbers[3]), true
}
