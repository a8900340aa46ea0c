package smi

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/textfile"
)

// maxReportBytes is many times the XML of 16 GPUs with all their clock tables.
const maxReportBytes = 32 << 20

// A report is what nvidia-smi said about a machine.
type report struct {
	driver gpu.Driver
	gpus   []entry
}

type entry struct {
	device   gpu.Device
	readings gpu.Readings
	err      error
}

var errNoDevices = errors.New("nvidia-smi found no GPU")

func parse(r io.Reader) (*report, error) {
	data, err := io.ReadAll(io.LimitReader(textfile.NewReader(r), maxReportBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxReportBytes {
		return nil, fmt.Errorf("too large for a report: over %d MiB", maxReportBytes>>20)
	}
	text := clean(string(data))
	if strings.TrimSpace(text) == "" {
		return nil, errors.New("the report is empty; save one with: nvidia-smi -q > FILE")
	}

	parseForm := parseText
	if xmlStart.MatchString(text) {
		parseForm = parseXML
	}
	roots, err := parseForm(text)
	if err != nil {
		return nil, err
	}
	out := &report{driver: gpu.Driver{Source: sourceName}}
	for _, root := range roots {
		out.driver.Version = version(root, "kmd_version", "driver_version")
		out.driver.CUDAVersion = version(root, "cuda_umd_version", "cuda_version")
		for _, n := range root.all("gpu") {
			if err := out.add(entryOf(n)); err != nil {
				return nil, err
			}
		}
	}
	for _, e := range unreachable(text) {
		_ = out.add(e) // With no UUID, it conflicts with none.
	}
	if len(out.gpus) == 0 {
		return nil, whyNoGPUs(text, len(roots) > 0)
	}
	out.number()
	return out, nil
}

// clean undoes what terminals, editors and browsers do to text, and removes what XML may not hold.
func clean(text string) string {
	text = textfile.StripTerminalCodes(strings.ToValidUTF8(text, "\uFFFD"))
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\r':
			return '\n'
		case r == '\u00a0':
			return ' '
		case r < ' ' && r != '\n' && r != '\t', r == '\ufeff', r == '\ufffe', r == '\uffff':
			return -1
		}
		return r
	}, strings.ReplaceAll(text, "\r\n", "\n"))
}

// version drops the note that driver 610 puts after the number.
func version(root *node, paths ...string) string {
	number, _, _ := strings.Cut(root.text(paths...), " ")
	return number
}

// add enters a GPU. A file may hold several reports, and then the last word on each GPU counts.
func (r *report) add(e entry) error {
	i := slices.IndexFunc(r.gpus, func(old entry) bool {
		return old.device.PCIBusID == e.device.PCIBusID && (e.device.PCIBusID != "" || old.device.Index == e.device.Index)
	})
	if i < 0 {
		r.gpus = append(r.gpus, e)
		return nil
	}
	switch old := r.gpus[i].device; {
	case e.device.UUID == "" && e.err != nil:
		e.device = old
	case e.device.Model == "" && old.Model != "":
		return nil // Some sections, from -d, do not replace a whole report.
	case old.UUID != "" && e.device.UUID != "" && old.UUID != e.device.UUID:
		return fmt.Errorf("two GPUs at %s, so these are the reports of more than one machine; keep one in each file", old.PCIBusID)
	}
	r.gpus[i] = e
	return nil
}

// number gives the GPUs their indexes, which a report leaves out. The driver numbers them in bus order.
func (r *report) number() {
	var unplaced []entry
	r.gpus = slices.DeleteFunc(r.gpus, func(e entry) bool {
		if e.device.PCIBusID == "" {
			unplaced = append(unplaced, e)
		}
		return e.device.PCIBusID == ""
	})
	slices.SortStableFunc(r.gpus, func(a, b entry) int {
		return cmp.Or(cmp.Compare(len(a.device.PCIBusID), len(b.device.PCIBusID)), cmp.Compare(a.device.PCIBusID, b.device.PCIBusID))
	})
	for _, e := range unplaced {
		r.gpus = slices.Insert(r.gpus, min(e.device.Index.Or(len(r.gpus)), len(r.gpus)), e)
	}
	for i := range r.gpus {
		r.gpus[i].device.Index = gpu.Some(i)
	}
}

func (r *report) anyAnswered() bool {
	return slices.ContainsFunc(r.gpus, func(e entry) bool { return e.err == nil })
}

func (r *report) inventory() gpu.Inventory {
	inventory := gpu.Inventory{Driver: r.driver}
	for _, e := range r.gpus {
		inventory.Devices = append(inventory.Devices, e.device)
	}
	return inventory
}

func (r *report) read(device gpu.Device) (gpu.Readings, error) {
	for _, e := range r.gpus {
		sameAddress := e.device.PCIBusID == device.PCIBusID && (device.PCIBusID != "" || e.device.Index == device.Index)
		switch {
		case !sameAddress && (len(r.gpus) > 1 || e.err == nil):
		case e.err == nil && device.UUID != "" && e.device.UUID != "" && e.device.UUID != device.UUID:
			return gpu.Readings{}, errors.New("another GPU has taken this one's place")
		default:
			return e.readings, e.err
		}
	}
	return gpu.Readings{}, gpu.ErrMissing
}
