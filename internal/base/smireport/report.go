// Package smireport reads what nvidia-smi prints: whole reports with [Parse], and whatever people paste with [Paste].
package smireport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/textfile"
)

// MaxBytes is many times the XML of 16 GPUs with all their clock tables.
const MaxBytes = 32 << 20

// MaxGPUs bounds the GPUs that are looked for one by one.
const MaxGPUs = 64

// SourceName is the Source of a report's driver.
const SourceName = "smi"

// A Report is what nvidia-smi said about a machine. It is a [gpu.Source] that serves that unchanged for ever.
type Report struct {
	Driver gpu.Driver
	GPUs   []Entry
}

// An Entry is one GPU of a Report.
type Entry struct {
	Device   gpu.Device
	Readings gpu.Readings
	// Err is set if nvidia-smi could not read the GPU.
	Err error

	tree *node
}

// ErrNoDevices is the error for a report that lists no GPU.
var ErrNoDevices = errors.New("nvidia-smi found no GPU")

// Parse reads a whole report of "nvidia-smi -q", as text or XML.
func Parse(r io.Reader) (*Report, error) {
	data, err := io.ReadAll(io.LimitReader(textfile.NewReader(r), MaxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("too large for a report: over %d MiB", MaxBytes>>20)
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
	out := &Report{Driver: gpu.Driver{Source: SourceName}}
	for _, root := range roots {
		out.Driver = driverOf(root)
		for _, n := range root.all("gpu") {
			if err := out.Add(entryOf(n)); err != nil {
				return nil, err
			}
		}
	}
	for _, e := range unreachable(text) {
		_ = out.Add(e) // With no UUID, it conflicts with none.
	}
	if len(out.GPUs) == 0 {
		return nil, whyNoGPUs(text, len(roots) > 0)
	}
	for _, address := range corruptInfoROMs(text) {
		if i := slices.IndexFunc(out.GPUs, func(e Entry) bool { return e.Device.PCIBusID == address }); i >= 0 {
			out.GPUs[i].Readings.InfoROMCorrupt = gpu.Some(true)
		}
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

func driverOf(root *node) gpu.Driver {
	return gpu.Driver{
		Source: SourceName, Version: version(root, "kmd_version", "driver_version"), CUDAVersion: version(root, "cuda_umd_version", "cuda_version"),
	}
}

// version drops the note that driver 610 puts after the number.
func version(root *node, paths ...string) string {
	number, _, _ := strings.Cut(root.text(paths...), " ")
	return number
}

// Add enters a GPU. A file may hold several reports, and then the last word on each GPU counts.
func (r *Report) Add(e Entry) error {
	i := slices.IndexFunc(r.GPUs, func(old Entry) bool {
		return old.Device.PCIBusID == e.Device.PCIBusID && (e.Device.PCIBusID != "" || old.Device.Index == e.Device.Index)
	})
	if i < 0 {
		r.GPUs = append(r.GPUs, e)
		return nil
	}
	switch old := r.GPUs[i].Device; {
	case e.Device.UUID == "" && e.Err != nil:
		e.Device = old
	case e.Device.Model == "" && r.GPUs[i].tree != nil && e.tree != nil:
		e = entryOf(overlay(r.GPUs[i].tree, e.tree)) // Some sections, from -d, add to a report.
	case old.UUID != "" && e.Device.UUID != "" && old.UUID != e.Device.UUID:
		return fmt.Errorf("two GPUs at %s, so these are the reports of more than one machine; keep one in each file", old.PCIBusID)
	}
	r.GPUs[i] = e
	return nil
}

// number gives the GPUs their indexes, which a report leaves out. The driver numbers them in bus order.
func (r *Report) number() {
	var unplaced []Entry
	r.GPUs = slices.DeleteFunc(r.GPUs, func(e Entry) bool {
		if e.Device.PCIBusID == "" {
			unplaced = append(unplaced, e)
		}
		return e.Device.PCIBusID == ""
	})
	slices.SortStableFunc(r.GPUs, func(a, b Entry) int { return compareAddresses(a.Device.PCIBusID, b.Device.PCIBusID) })
	for _, e := range unplaced {
		r.GPUs = slices.Insert(r.GPUs, min(e.Device.Index.Or(len(r.GPUs)), len(r.GPUs)), e)
	}
	for i := range r.GPUs {
		r.GPUs[i].Device.Index = gpu.Some(i)
	}
}

func compareAddresses(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }

// AnyAnswered reports whether nvidia-smi could read a GPU.
func (r *Report) AnyAnswered() bool {
	return slices.ContainsFunc(r.GPUs, func(e Entry) bool { return e.Err == nil })
}

// Discover implements [gpu.Source].
func (r *Report) Discover(context.Context) (gpu.Inventory, error) {
	inventory := gpu.Inventory{Driver: r.Driver}
	for _, e := range r.GPUs {
		inventory.Devices = append(inventory.Devices, e.Device)
	}
	return inventory, nil
}

// Close implements [gpu.Source].
func (*Report) Close() error { return nil }

// Read implements [gpu.Source].
func (r *Report) Read(_ context.Context, device gpu.Device) (gpu.Readings, error) {
	for _, e := range r.GPUs {
		sameAddress := e.Device.PCIBusID == device.PCIBusID && (device.PCIBusID != "" || e.Device.Index == device.Index)
		switch {
		case !sameAddress && (len(r.GPUs) > 1 || e.Err == nil):
		case e.Err == nil && device.UUID != "" && e.Device.UUID != "" && e.Device.UUID != device.UUID:
			return gpu.Readings{}, errors.New("another GPU has taken this one's place")
		default:
			return e.Readings, e.Err
		}
	}
	return gpu.Readings{}, gpu.ErrMissing
}
