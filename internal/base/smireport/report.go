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

// MaxBytes is the size of the largest report that is read.
// It is many times the XML of 16 GPUs with all their clock tables.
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
	text, err := readAll(r)
	if err != nil {
		return nil, err
	}
	parseForm := parseText
	if xmlStart.MatchString(text) {
		parseForm = parseXML
	}
	roots, err := parseForm(text)
	if err != nil {
		return nil, err
	}

	report := &Report{Driver: gpu.Driver{Source: SourceName}}
	for _, root := range roots {
		report.Driver = driverOf(root)
		for _, g := range root.all("gpu") {
			if err := report.Add(entryOf(g)); err != nil {
				return nil, err
			}
		}
	}
	report.addComplaints(text)
	if len(report.GPUs) == 0 {
		return nil, whyNoGPUs(text, len(roots) > 0)
	}
	report.assignIndexes()
	return report, nil
}

// readAll returns the cleaned text of a report.
func readAll(r io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(textfile.NewReader(r), MaxBytes+1))
	if err != nil {
		return "", err
	}
	if len(data) > MaxBytes {
		return "", fmt.Errorf("too large for a report: over %d MiB", MaxBytes>>20)
	}
	if err := textfile.CheckEncoding(data); err != nil {
		return "", err
	}
	text := clean(string(data))
	if strings.TrimSpace(text) == "" {
		return "", errors.New("the report is empty; save one with: nvidia-smi -q > FILE")
	}
	return text, nil
}

// clean undoes what terminals, editors and browsers do to text, and removes what XML may not hold.
func clean(text string) string {
	text = strings.ToValidUTF8(text, "\uFFFD")
	text = textfile.StripTerminalCodes(text)
	text = strings.ReplaceAll(text, "\r\n", "\n")
	return strings.Map(cleanRune, text)
}

// cleanRune returns what stands for r in clean text, or -1 if nothing does.
func cleanRune(r rune) rune {
	const noBreakSpace, byteOrderMark = '\u00a0', '\ufeff'
	switch r {
	case '\r', '\n':
		return '\n'
	case noBreakSpace:
		return ' '
	case byteOrderMark, '\ufffe', '\uffff':
		return -1
	}
	if r < ' ' && r != '\t' {
		return -1
	}
	return r
}

func driverOf(root *node) gpu.Driver {
	return gpu.Driver{
		Source:      SourceName,
		Version:     version(root, "kmd_version", "driver_version"),
		CUDAVersion: version(root, "cuda_umd_version", "cuda_version"),
	}
}

// version returns a version, without the note that driver 610 puts after the number.
func version(root *node, names ...string) string {
	number, _, _ := strings.Cut(root.text(names...), " ")
	return number
}

// addComplaints enters what nvidia-smi printed outside the report.
func (r *Report) addComplaints(text string) {
	for _, e := range unreachable(text) {
		_ = r.Add(e) // The entry has no UUID, so it cannot conflict.
	}
	for _, address := range corruptInfoROMs(text) {
		if i := r.find(gpu.Device{PCIBusID: address}); i >= 0 {
			r.GPUs[i].Readings.InfoROMCorrupt = gpu.Some(true)
		}
	}
}

// Add enters a GPU. A file may hold several reports, and then the last word on each GPU counts.
// A [Paste] differs in that, since it cannot know in which order its forms were taken.
func (r *Report) Add(e Entry) error {
	i := r.find(e.Device)
	if i < 0 {
		r.GPUs = append(r.GPUs, e)
		return nil
	}
	old := &r.GPUs[i]
	switch {
	case e.Device.UUID == "" && e.Err != nil:
		// A GPU that has failed cannot say what it is.
		e.Device = old.Device
	case e.Device.Model == "" && old.tree != nil && e.tree != nil:
		// The sections that "nvidia-smi -q -d" prints add to a report.
		e = entryOf(overlay(old.tree, e.tree))
	case uuidsDiffer(old.Device, e.Device):
		return severalMachines(old.Device.PCIBusID, "keep one in each file")
	}
	*old = e
	return nil
}

// find returns the position of the GPU at a device's address, or -1. A GPU with no address is found by its index.
func (r *Report) find(device gpu.Device) int {
	return slices.IndexFunc(r.GPUs, func(e Entry) bool {
		if device.PCIBusID == "" {
			return e.Device.PCIBusID == "" && e.Device.Index == device.Index
		}
		return e.Device.PCIBusID == device.PCIBusID
	})
}

func uuidsDiffer(a, b gpu.Device) bool { return a.UUID != "" && b.UUID != "" && a.UUID != b.UUID }

func severalMachines(address, advice string) error {
	return fmt.Errorf("two GPUs at %s, so these are the reports of more than one machine; %s", address, advice)
}

// assignIndexes gives the GPUs their indexes, which a report leaves out. The driver numbers them in bus order.
func (r *Report) assignIndexes() {
	var ordered, withoutAddress []Entry
	for _, e := range r.GPUs {
		if e.Device.PCIBusID == "" {
			withoutAddress = append(withoutAddress, e)
		} else {
			ordered = append(ordered, e)
		}
	}
	slices.SortStableFunc(ordered, func(a, b Entry) int { return compareAddresses(a.Device, b.Device) })
	// A complaint may name a GPU by its index alone.
	for _, e := range withoutAddress {
		position := min(e.Device.Index.Or(len(ordered)), len(ordered))
		ordered = slices.Insert(ordered, position, e)
	}
	for i := range ordered {
		ordered[i].Device.Index = gpu.Some(i)
	}
	r.GPUs = ordered
}

// compareAddresses sorts GPUs in bus order. A longer address has a larger PCI domain.
func compareAddresses(a, b gpu.Device) int {
	return cmp.Or(cmp.Compare(len(a.PCIBusID), len(b.PCIBusID)), cmp.Compare(a.PCIBusID, b.PCIBusID))
}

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
	// Asked for one GPU, nvidia-smi may complain about it under another of its names.
	isOneComplaint := len(r.GPUs) == 1 && r.GPUs[0].Err != nil
	if isOneComplaint {
		return r.GPUs[0].Readings, r.GPUs[0].Err
	}
	i := r.find(device)
	if i < 0 {
		return gpu.Readings{}, gpu.ErrMissing
	}
	e := &r.GPUs[i]
	if e.Err == nil && uuidsDiffer(e.Device, device) {
		return gpu.Readings{}, errors.New("another GPU has taken this one's place")
	}
	return e.Readings, e.Err
}
