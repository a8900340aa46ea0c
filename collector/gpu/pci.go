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
	var n [4]uint64
	for i, bits := range [4]int{32, 8, 5, 3} {
		var err error
		if n[i], err = strconv.ParseUint(parts[i], 16, bits); err != nil {
			return "", false
		}
	}
	return fmt.Sprintf("%04x:%02x:%02x.%x", n[0], n[1], n[2], n[3]), true
}
