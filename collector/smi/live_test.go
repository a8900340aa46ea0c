//go:build unix

package smi_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/gputl/gputl/collector"
	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/smi"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

// command stands in for nvidia-smi with a script, which runs in dir and gets the id of -i as $4.
func command(dir, script string) gpu.Source {
	path := WriteFile(dir, "nvidia-smi", "cd \"$(dirname \"$0\")\"\n"+script)
	return smi.NewSource(smi.WithCommand("sh", path), smi.WithDiscoverTimeout(time.Second))
}

func TestLiveCommandIsRunForEachRead(t *testing.T) {
	dir := t.TempDir()
	WriteFile(dir, "report", machine(3))
	const script = `[ "$1 $2" = "-q -x" ] || exit 2; [ -e "hang$4" ] && exec sleep 600; cat report`
	sampler := gpu.NewSampler(command(dir, script), gpu.WithTimeout(2*time.Second))
	Gather(t, collector.New(sampler)).Want(t, "gpu_temperature_celsius", 71, 71, 71)
	Equal(t, "saved", sampler.Snapshot().Driver.Saved, false)

	WriteFile(dir, "hang0000:11:00.0", "")
	sampler.Recent(0)
	s := Gather(t, collector.New(sampler))
	s.Want(t, "gpu_up", 1, 0, 1)
	s.Want(t, "gpu_error reason=hung", 1)
	Equal(t, "error of Close, which ends the command", sampler.Close(), nil)
}

func TestOldDriverThatPrintsOnlyTheLostGPU(t *testing.T) {
	dir := t.TempDir()
	WriteFile(dir, "0", machine(2, 1))
	WriteFile(dir, "2", machine(3, 0, 1))
	s := scrape(t, command(dir, `case "$4" in
		0|0000:10:00.0) cat 0;;
		2|0000:12:00.0) cat 2;;
		""|1|0000:11:00.0) echo "Unable to determine the device handle for GPU 0000:11:00.0: GPU is lost."; exit 15;;
		*) echo "No devices were found"; exit 6;;
	esac`))
	s.Want(t, "gpu_up", 1, 0, 1)
	s.Want(t, "gpu_error reason=lost uuid=pci:0000:11:00.0", 1)
}

func TestCommandThatFails(t *testing.T) {
	for reason, script := range map[string]string{
		"version_mismatch": "echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18",
		"driver_not_loaded": `echo "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver."
			exit 9`,
		"no_permission": "echo 'Failed to initialize NVML: GPU access blocked by the operating system' >&2; exit 17",
		"other":         "echo 'Segmentation fault' >&2; exit 139",
	} {
		scrape(t, command(t.TempDir(), script)).Want(t, "gpu_driver_error reason="+reason, 1)
	}
	missing := filepath.Join(t.TempDir(), "nvidia-smi")
	scrape(t, smi.NewSource(smi.WithCommand(missing))).Want(t, "gpu_driver_error reason=library_not_found", 1)
	Check(os.WriteFile(missing, nil, 0o600))
	scrape(t, smi.NewSource(smi.WithCommand(missing))).Want(t, "gpu_driver_error reason=no_permission", 1)
}

func TestGPUThatHangsFromTheStart(t *testing.T) {
	dir := t.TempDir()
	WriteFile(dir, "0", machine(3, 1, 2))
	WriteFile(dir, "2", machine(3, 0, 1))
	sampler := gpu.NewSampler(command(dir, `case "$4" in
		0|0000:10:00.0) cat 0;;
		2|0000:12:00.0) cat 2;;
		""|1) exec sleep 600;;
		*) echo "No devices were found"; exit 6;;
	esac`), gpu.WithTimeout(time.Second))
	defer func() { Check(sampler.Close()) }()
	Eventually(t, "the others are served", func() bool {
		return Gather(t, collector.New(sampler)).Has("gpu_up", 1, 0, 1)
	})
}
