//go:build linux && cgo && gpu

package nvidia

import (
	"encoding/csv"
	"fmt"
	"math"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

func runSMI(t *testing.T, args ...string) string {
	t.Helper()
	out, err := exec.Command(*smiPath, args...).Output()
	if err != nil {
		t.Fatalf("nvidia-smi %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return string(out)
}

// A comparison is one run of nvidia-smi, between two of our reads.
type comparison struct {
	output        string
	before, after *gpu.Snapshot
}

func newComparison(t *testing.T, args ...string) (c comparison) {
	var skipped atomic.Int64
	clock := func(c *config) {
		c.now = func() time.Time { return time.Now().Add(time.Duration(skipped.Load())) }
	}
	sampler := sample(t, NewSource(WithLibrary(*libraryPath), WithLinkTraffic(true), clock))
	c.before = sampler.Recent(0)
	c.output = runSMI(t, args...)
	skipped.Store(int64(every10s)) // So that the readings that are kept for 10 s are read again too.
	c.after = sampler.Recent(0)
	return c
}

func (c comparison) find(t *testing.T, uuid string) (before, after *gpu.GPU) {
	t.Helper()
	before, after = c.before.Find(uuid), c.after.Find(uuid)
	if before == nil || after == nil {
		t.Fatalf("NVML does not list %s; driver error: %v", uuid, c.before.DriverError)
	}
	return before, after
}

// query runs one of nvidia-smi's queries, and splits its output. The first column is the GPU's UUID.
func query(t *testing.T, kind string, fields []string) (c comparison, header []string, rows [][]string) {
	c = newComparison(t, "--query-"+kind+"=gpu_uuid,"+strings.Join(fields, ","), "--format=csv,nounits")
	reader := csv.NewReader(strings.NewReader(c.output))
	reader.TrimLeadingSpace = true
	table := Must(reader.ReadAll())
	return c, table[0], table[1:]
}

// knownFields leaves out what this nvidia-smi lacks, since one such field would fail the whole query.
func knownFields(t *testing.T, kind string, fields []queryField) []queryField {
	help := runSMI(t, "--help-query-"+kind)
	if !strings.Contains(help, `"gpu_uuid"`) {
		t.Skipf("this nvidia-smi has no --query-%s", kind)
	}
	return slices.DeleteFunc(slices.Clone(fields), func(f queryField) bool {
		unknown := !strings.Contains(help, strconv.Quote(f.name))
		if unknown {
			t.Log("this nvidia-smi has no field", f.name)
		}
		return unknown
	})
}

func TestQueriesMatch(t *testing.T) {
	t.Run("gpu", func(t *testing.T) { compareQuery(t, "gpu", gpuFields) })
	t.Run("remapped-rows", func(t *testing.T) { compareQuery(t, "remapped-rows", remappedRowFields) })
}

func compareQuery(t *testing.T, kind string, fields []queryField) {
	fields = knownFields(t, kind, fields)
	var names []string
	for _, f := range fields {
		names = append(names, f.name)
	}
	c, header, rows := query(t, kind, names)
	for i, f := range fields {
		t.Run(f.name, func(t *testing.T) {
			_, unit, _ := strings.Cut(strings.TrimSuffix(header[i+1], "]"), " [")
			Equal(t, "unit", unit, f.unit)
			for _, row := range rows {
				before, after := c.find(t, row[0])
				first, last := f.ours(before, &before.Readings), f.ours(after, &after.Readings)
				theirs := row[i+1]
				line := fmt.Sprintf("GPU %s: nvml %q, smi %q %s, nvml %q", before.Index, first, theirs, unit, last)
				switch {
				case theirs == "N/A" || strings.HasPrefix(theirs, "["):
					t.Log(line, "not compared")
				case f.agrees(first, theirs, last):
					t.Log(line, "agrees")
				default:
					t.Error(line, "DIFFERS")
				}
			}
		})
	}
}

var flagWords = map[string]bool{
	"Enabled": true, "Active": true, "Yes": true, "1": true,
	"Disabled": false, "Not Active": false, "No": false, "0": false,
}

func (f queryField) agrees(before any, theirs string, after any) bool {
	switch before := before.(type) {
	case gpu.Value:
		first, last := before.Or(math.NaN()), after.(gpu.Value).Or(math.NaN())
		size := baseUnits[f.unit]
		return within(theirs, first/size, last/size, f.slack)
	case gpu.Flag:
		on, known := flagWords[theirs]
		return known && (before == gpu.Some(on) || after == gpu.Some(on))
	}
	// Driver 535 prints the fabric's state as "state  Completed".
	theirs = strings.TrimSpace(strings.TrimPrefix(theirs, "state "))
	same := func(ours any) bool {
		return strings.EqualFold(strings.ReplaceAll(ours.(string), " ", "_"), strings.ReplaceAll(theirs, " ", "_"))
	}
	return same(before) || same(after)
}

// within reports whether a number lies between two readings. It does not if either is NaN.
func within(number string, first, last, slack float64) bool {
	v, err := strconv.ParseFloat(number, 64)
	return err == nil && v >= min(first, last)-slack && v <= max(first, last)+slack
}

func TestProcessesMatch(t *testing.T) {
	knownFields(t, "compute-apps", nil)
	c, _, rows := query(t, "compute-apps", []string{"pid", "used_memory"})
	for _, row := range rows {
		pid, theirs := Must(strconv.Atoi(row[1])), row[2]
		mebibytes := func(g *gpu.GPU) (float64, bool) {
			for _, p := range g.Readings.Processes.Or(nil) {
				if p.PID == pid {
					return p.MemoryBytes.Or(math.NaN()) / baseUnits["MiB"], true
				}
			}
			return math.NaN(), false
		}
		before, after := c.find(t, row[0])
		first, listed := mebibytes(before)
		last, _ := mebibytes(after)
		line := fmt.Sprintf("GPU %s, process %d: nvml %g, smi %s MiB, nvml %g", before.Index, pid, first, theirs, last)
		noMemory := strings.HasPrefix(theirs, "[")
		if listed && (noMemory || within(theirs, first, last, 8)) {
			t.Log(line, "agrees")
		} else {
			t.Error(line, "DIFFERS")
		}
	}
}

var (
	nvlinkHeading = regexp.MustCompile(`^GPU \d+: .*\(UUID: (\S+)\)`)
	nvlinkLine    = regexp.MustCompile(`^\s*Link (\d+): (.*)`)
)

// A linkMatcher compares what nvidia-smi prints after "Link N: " with our readings.
// Its result is absent if we have no such reading.
type linkMatcher func(before gpu.Link, theirs string, after gpu.Link) gpu.Flag

func compareLinks(t *testing.T, match linkMatcher, args ...string) {
	c := newComparison(t, append([]string{"nvlink"}, args...)...)
	var before, after *gpu.GPU
	for line := range strings.Lines(c.output) {
		heading, link := nvlinkHeading.FindStringSubmatch(line), nvlinkLine.FindStringSubmatch(line)
		if heading != nil {
			before, after = c.find(t, heading[1])
		}
		if link == nil || before == nil {
			continue
		}
		number, theirs := Must(strconv.Atoi(link[1])), link[2]
		first, last := before.Readings.NVLink.Links, after.Readings.NVLink.Links
		where := fmt.Sprintf("GPU %s, link %d: smi %q", before.Index, number, theirs)
		if number >= min(len(first), len(last)) {
			t.Error(where, "MISSING")
			continue
		}
		agrees, compared := match(first[number], theirs, last[number]).Get()
		switch {
		case !compared:
			t.Log(where, "not compared")
		case agrees:
			t.Log(where, "agrees")
		default:
			t.Errorf("%s, nvml %+v DIFFERS", where, first[number])
		}
	}
	if before == nil {
		t.Skip("nvidia-smi shows no GPU with NVLink")
	}
}

func matchLinkState(before gpu.Link, theirs string, after gpu.Link) gpu.Flag {
	want := gpu.LinkActive // Such a link shows its speed.
	switch {
	case strings.Contains(theirs, "inactive"):
		want = gpu.LinkInactive
	case strings.Contains(strings.ToLower(theirs), "sleep"):
		want = gpu.LinkSleeping
	}
	return gpu.Some(before.State == want || after.State == want)
}

func matchLinkCounter(before gpu.Link, theirs string, after gpu.Link) gpu.Flag {
	name, value, _ := strings.Cut(theirs, ": ")
	ours := linkCounters[name]
	if ours == nil || value == "N/A" {
		return gpu.Flag{}
	}
	return gpu.Some(within(strings.TrimSuffix(value, " KiB"), ours(before), ours(after), 0))
}

func TestNVLinksMatch(t *testing.T) {
	t.Run("state", func(t *testing.T) { compareLinks(t, matchLinkState, "-s") })
	t.Run("errors", func(t *testing.T) { compareLinks(t, matchLinkCounter, "-e") })
	t.Run("traffic", func(t *testing.T) { compareLinks(t, matchLinkCounter, "-gt", "d") })
}
