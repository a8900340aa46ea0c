package testkit

import (
	"os"
	"path/filepath"
	"testing"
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

// ShortTempDir is t.TempDir with a path that leaves room for the name of a socket.
func ShortTempDir(t testing.TB) string {
	dir := Must(os.MkdirTemp("", "gputl"))
	t.Cleanup(func() { Check(os.RemoveAll(dir)) })
	return dir
}

// Append adds text to a file.
func Append(path, text string) {
	f := Must(os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600))
	Must(f.WriteString(text))
	Check(f.Close())
}
