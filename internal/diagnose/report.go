package diagnose

import (
	"bytes"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/smi"
)

// maxReportBytes is several times the XML of 8 GPUs with all their clock tables.
const maxReportBytes = 8 << 20

// A reportText picks the lines of nvidia-smi's out of other text.
type reportText struct {
	text       strings.Builder
	overflowed bool
	inXML      bool
	// inGPU is true below the heading of a GPU in a text report, whose indentation is indent.
	inGPU  bool
	indent int
}

var (
	gpuHeading = regexp.MustCompile(`^GPU ([0-9A-Fa-f]+:[0-9A-Fa-f]+:[0-9A-Fa-f]+\.[0-7])\s*$`)
	// processField matches a line whose value a process may have chosen.
	processField = regexp.MustCompile(`^Name +: `)
)

// topLines start what nvidia-smi prints at the margin: the head of a report, or a complaint.
var topLines = [...]string{
	"Attached GPUs ", "Attached Units ", "Driver Version ", "CUDA Version ", "KMD Version ", "CUDA UMD Version ", "| NVIDIA-SMI ",
	"Unable to determine the device handle", "Failed to initialize NVML", "NVIDIA-SMI has failed", "NVIDIA-SMI couldn", "No devices were found",
}

func isTopLine(content []byte) bool {
	for _, start := range topLines {
		if content[0] == start[0] && len(content) >= len(start) && string(content[:len(start)]) == start {
			return true
		}
	}
	return content[0] == '=' && bytes.Contains(content, []byte("=NVSMI LOG="))
}

// take keeps a line if it is a report's, and reports whether it is no log's.
func (r *reportText) take(line []byte) bool {
	content := bytes.TrimLeft(line, " \t")
	indent := len(line) - len(content)
	switch {
	case r.inXML || len(content) > 0 && content[0] == '<' && bytes.Contains(content, []byte("<nvidia_smi_log")):
		r.inXML = !bytes.Contains(content, []byte("</nvidia_smi_log>"))
		// If the report is cut short, a log may follow it.
		if len(content) > 0 && content[0] != '<' && bytes.Contains(content, []byte("NVRM")) {
			return false
		}
	case len(content) == 0:
		return true
	case r.inGPU && indent > r.indent && (!bytes.Contains(content, []byte("NVRM")) || processField.Match(content)):
	case content[0] == 'G' && gpuHeading.Match(content):
		r.inGPU, r.indent = true, indent
	case isTopLine(content):
		r.inGPU = false
	default:
		r.inGPU = false
		return content[0] == 'N' && processField.Match(content)
	}
	if r.overflowed = r.overflowed || r.text.Len()+len(line) > maxReportBytes; !r.overflowed {
		r.text.Write(line)
		r.text.WriteByte('\n')
	}
	return true
}

// addReport enters what was picked out of one input.
func (c *Case) addReport(text string) error {
	if text == "" {
		return nil
	}
	source, err := smi.Parse(strings.NewReader(text))
	var driverErr *gpu.DriverError
	switch {
	case errors.As(err, &driverErr):
		return c.addSnapshot(&gpu.Snapshot{DriverError: driverErr})
	case errors.Is(err, smi.ErrNotAReport):
		if strings.Contains(text, "| NVIDIA-SMI") {
			c.table = err
		}
		return nil
	case err != nil:
		return err
	}
	c.keepSections(text)
	return c.addSnapshot(readOnce(source, time.Minute))
}

func readOnce(source gpu.Source, timeout time.Duration) *gpu.Snapshot {
	sampler := gpu.NewSampler(source, gpu.WithTimeout(timeout))
	defer func() { _ = sampler.Close() }() // A stuck command has been killed, and there is no more to be done.
	return sampler.Snapshot()
}
