package testkit

import (
	"os"
	"path/filepath"
)

// WriteFile writes a file under dir, with the folders that it needs, and returns its path.
func WriteFile(dir, name, content string) string {
	path := filepath.Join(dir, name)
	Check(os.MkdirAll(filepath.Dir(path), 0o755))
	Check(os.WriteFile(path, []byte(content), 0o755))
	return path
}

// AddPCIDevice adds one of NVIDIA's devices to a fake sysfs. The driver may be "".
func AddPCIDevice(sysfs, address, class, driver string) {
	dir := filepath.Join(sysfs, "bus/pci/devices", address)
	WriteFile(dir, "vendor", "0x10de\n")
	WriteFile(dir, "class", class+"\n")
	if driver != "" {
		Check(os.Symlink("../../../bus/pci/drivers/"+driver, filepath.Join(dir, "driver")))
	}
}
