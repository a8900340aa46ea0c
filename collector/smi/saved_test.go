package smi_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/gputl/gputl/collector"
	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/smi"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

// The fixtures are made up, in the layouts of the oldest and the newest driver.
var fixtures = []string{"v100-418.txt", "v100-418.xml", "h200-610.txt", "h200-610.xml"}

func fixture(name string) string { return string(Must(os.ReadFile(filepath.Join("testdata", name)))) }

func scrape(t *testing.T, source gpu.Source) Scrape {
	sampler := gpu.NewSampler(source)
	defer func() { Check(sampler.Close()) }()
	return Gather(t, collector.New(sampler, collector.WithGroup("process", true), collector.WithGroup("read", false)))
}

func scrapeText(t *testing.T, report string) Scrape {
	t.Helper()
	source, err := smi.Parse(strings.NewReader(report))
	if err != nil {
		t.Fatal(err)
	}
	return scrape(t, source)
}

const mib = 1 << 20

func TestReadings(t *testing.T) {
	// Series of one metric are in the order of their labels.
	for name, want := range map[string]map[string][]float64{
		"v100-418": {
			"gpu_info pci_bus_id=0000:3b:00.0 minor=2 serial=0320000000001":         {1},
			"gpu_info vbios_version=88.00.4F.00.09 architecture=":                   {1},
			"gpu_driver_info source=smi driver_version=418.87.01 cuda_version=10.1": {1},

			"gpu_up gpu=0 uuid=GPU-aaaaaaaa-1111-2222-3333-444444444444": {1},

			"gpu_utilization_ratio":                   {0.93},
			"gpu_memory_busy_ratio":                   {0.48},
			"gpu_encoder_utilization_ratio":           {0.02},
			"gpu_decoder_utilization_ratio":           {0.04},
			"gpu_memory_total_bytes":                  {16130 * mib},
			"gpu_memory_used_bytes":                   {9000 * mib},
			"gpu_memory_reserved_bytes":               nil,
			"gpu_bar1_used_bytes":                     {6 * mib},
			"gpu_temperature_celsius":                 {71},
			"gpu_memory_temperature_celsius":          {68},
			"gpu_temperature_limit_celsius":           {85, 83, 90, 87},
			"gpu_fan_speed_ratio":                     nil,
			"gpu_power_watts":                         {201.25},
			"gpu_power_limit_watts":                   {225},
			"gpu_power_default_limit_watts":           {245},
			"gpu_power_min_limit_watts":               {100},
			"gpu_power_max_limit_watts":               {255},
			"gpu_clock_hertz":                         {1230e6, 877e6, 1245e6, 1110e6},
			"gpu_clock_max_hertz":                     {1365e6, 878e6, 1380e6, 1237e6},
			"gpu_performance_state":                   {2},
			"gpu_throttled":                           {0, 0, 0, 0, 0, 1, 0, 0},
			"gpu_throttled reason=sw_power_cap":       {1},
			"gpu_ecc_enabled":                         {1},
			"gpu_ecc_errors_total":                    {6, 1},
			"gpu_ecc_lifetime_errors_total":           {60, 2},
			"gpu_ecc_location_errors_total":           {3, 1, 2, 0, 1, 0},
			"gpu_retired_pages":                       {5, 2},
			"gpu_page_retirement_pending":             {1},
			"gpu_remapped_rows":                       nil,
			"gpu_recovery_action":                     nil,
			"gpu_pcie_generation":                     {2},
			"gpu_pcie_max_generation":                 {3},
			"gpu_pcie_width":                          {8},
			"gpu_pcie_max_width":                      {16},
			"gpu_pcie_replays_total":                  {17},
			"gpu_pcie_throughput_bytes_per_second":    {34e6, 1.2e6},
			"gpu_display_attached":                    {1},
			"gpu_display_active":                      {0},
			"gpu_persistence_mode":                    {1},
			"gpu_compute_mode mode=exclusive_process": {1},
			"gpu_process_memory_used_bytes pid=4321":  {8989 * mib},
			"gpu_mig_enabled":                         nil,
		},
		"h200-610": {
			"gpu_info pci_bus_id=000f:01:00.0 minor= serial= architecture=Hopper": {1},
			"gpu_driver_info driver_version=610.10.01 cuda_version=13.3":          {1},

			"gpu_up":                                     {1},
			"gpu_utilization_ratio":                      nil,
			"gpu_memory_total_bytes":                     {143771 * mib},
			"gpu_memory_reserved_bytes":                  {615 * mib},
			"gpu_temperature_celsius":                    {88},
			"gpu_temperature_margin_celsius":             {-1},
			"gpu_temperature_margin_limit_celsius":       {0, -8, -2},
			"gpu_temperature_limit_celsius":              nil,
			"gpu_fan_speed_ratio":                        {1.1},
			"gpu_power_watts":                            {412.5},
			"gpu_power_limit_watts":                      {650},
			"gpu_power_default_limit_watts":              {700},
			"gpu_throttled":                              {0, 0, 1, 1, 0, 0, 0, 0},
			"gpu_throttled_seconds_total":                {0.003, 0.002, 2.5, 0.001, 0},
			"gpu_ecc_errors_total":                       {11, 25},
			"gpu_ecc_lifetime_errors_total":              {55, 73},
			"gpu_ecc_location_errors_total":              {10, 20, 1, 5},
			"gpu_ecc_sram_threshold_exceeded":            {1},
			"gpu_remapped_rows":                          {1, 3},
			"gpu_row_remap_pending":                      {1},
			"gpu_row_remap_failed":                       {0},
			"gpu_recovery_action action=drain_and_reset": {1},
			"gpu_fabric_state state=completed":           {1},
			"gpu_fabric_health summary=limited":          {1},
			"gpu_display_attached":                       {0},
			"gpu_mig_enabled":                            {1},
			"gpu_mig_memory_total_bytes":                 {71424 * mib, 16384 * mib},
			"gpu_mig_multiprocessors":                    {60, 16},
			"gpu_mig_device_info":                        {1, 1, 1},
			"gpu_processes":                              {2},
			"gpu_process_memory_used_bytes":              {2990 * mib},
			"gpu_process_info gpu_instance=9 pid=78":     {1},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := scrapeText(t, fixture(name+".txt"))
			for selector, values := range want {
				s.Want(t, selector, values...)
			}
			Equal(t, "the XML form", scrapeText(t, fixture(name+".xml")), s)
		})
	}
}

func TestReportsAsPeopleSaveThem(t *testing.T) {
	crlf := strings.NewReplacer("\n", "\r\n").Replace
	utf16 := func(order unicode.Endianness, bom unicode.BOMPolicy) func(string) string {
		return func(s string) string { return Must(unicode.UTF16(order, bom).NewEncoder().String(crlf(s))) }
	}
	for name, change := range map[string]func(string) string{
		"CRLF":            crlf,
		"BOM":             func(s string) string { return "\ufeff" + strings.TrimSpace(s) },
		"PowerShell":      utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16, big end": utf16(unicode.BigEndian, unicode.UseBOM),
		"prompts": func(s string) string {
			return "ops@node7:~$ nvidia-smi -q 2>&1 <&-\n" + s + "ops@node7:~$ "
		},
		"a prompt with colour": func(s string) string {
			return "\x1b]0;title\x07\x1b[01;32mops\x1b[00m$ nvidia-smi -q\n\x1b[?2004l\r" + s
		},
		"after --version": func(s string) string { return "NVML version : 418.87\nDRIVER version : 418.87.01\n" + s },
		"indented":        func(s string) string { return "  " + strings.ReplaceAll(s, "\n", "\n  ") },
		"tabs":            func(s string) string { return strings.ReplaceAll(s, "    ", "\t") },
		"squeezed":        func(s string) string { return regexp.MustCompile(` +`).ReplaceAllString(s, " ") },
		"no indentation":  func(s string) string { return regexp.MustCompile(`(?m)^ +`).ReplaceAllString(s, "") },
		"no-break spaces": func(s string) string { return strings.ReplaceAll(s, "  ", "\u00a0 ") },
		"no banner":       func(s string) string { return regexp.MustCompile(`=+NVSMI LOG=+`).ReplaceAllString(s, "") },
		"before --unit": func(s string) string {
			return s + "\n==============NVSMI LOG==============\n\nAttached Units : 0\n"
		},
		"twice": func(s string) string { return s + s },
	} {
		for _, file := range fixtures {
			t.Run(name+"/"+file, func(t *testing.T) {
				Equal(t, "scrape", scrapeText(t, change(fixture(file))), scrapeText(t, fixture(file)))
			})
		}
	}
}

// machine returns a text report of count GPUs, less those at the indexes in without.
func machine(count int, without ...int) string {
	head, body, _ := strings.Cut(fixture("v100-418.txt"), "GPU 00000000:3B:00.0")
	report := regexp.MustCompile(`(Attached GPUs +: )1`).ReplaceAllString(head, fmt.Sprint("${1}", count))
	for i := range count {
		if !slices.Contains(without, i) {
			fields := strings.Replace(body, "GPU-a", fmt.Sprint("GPU-", i), 1)
			report += fmt.Sprintf("GPU 00000000:%02X:00.0%s", 0x10+i, fields)
		}
	}
	return report
}

func TestBadReports(t *testing.T) {
	text, xml := fixture("v100-418.txt"), fixture("v100-418.xml")
	twoOfThree, _, _ := strings.Cut(machine(3), "GPU 00000000:12")
	unmarked := Must(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(text))
	for want, reports := range map[string][]string{
		"is empty":              {"", " \r\n", "\xff\xfe"},
		"not a report":          {"hello", "\x00\x01\x02\xff", "<html></html>", "Driver Version: 5"},
		"summary table":         {"| NVIDIA-SMI 550.54.15   Driver Version: 550.54.15 |"},
		"counts 3 GPUs":         {twoOfThree},
		"heading of a GPU":      {machine(8, 1, 2, 3, 4, 5, 6, 7) + "GPU 00000000:3"},
		"more than one machine": {text + strings.Replace(text, "GPU-a", "GPU-b", 1)},
		"line 8 is not valid":   {strings.Replace(xml, "</product_name>", "</name>", 1)},
		"differ in version":     {"Failed to initialize NVML: Driver/library version mismatch\n"},
		"found no GPU":          {"No devices were found\n"},
		"no byte order mark":    {unmarked},
		"too large":             {strings.Repeat("x", 33<<20)},
	} {
		for _, report := range reports {
			path := WriteFile(t.TempDir(), "report", report)
			_, err := smi.Open(path)
			pattern := "^" + regexp.QuoteMeta(path+": ") + ".*" + want
			Matches(t, fmt.Sprintf("error for %.40q", report), fmt.Sprint(err), pattern)
		}
	}
}

func TestEveryCutIsNoticed(t *testing.T) {
	for _, file := range []string{"v100-418.txt", "v100-418.xml"} {
		whole := strings.TrimSpace(fixture(file))
		for end := 70; end < len(whole); end++ {
			_, err := smi.Parse(strings.NewReader(whole[:end]))
			if err == nil || !strings.Contains(err.Error(), "cut short") {
				t.Fatalf("%s, ending in %q: error = %v", file, whole[end-30:end], err)
			}
		}
	}
}

func TestECCTotalIsNotGuessed(t *testing.T) {
	const report = `Attached GPUs : 1
GPU 0000:01:00.0
 ECC Errors
  Volatile
   SRAM Uncorrectable : 0
   DRAM Uncorrectable : Unknown Error
 Fan Speed : 1 %
 Temperature
  GPU Current Temp : 40 C
`
	scrapeText(t, report).Want(t, "gpu_ecc_errors_total")
}

func TestReportOfSomeSections(t *testing.T) {
	s := scrapeText(t, "==============NVSMI LOG==============\nAttached GPUs : 1\n"+
		"GPU 00000000:01:00.0\n    Temperature\n        GPU Current Temp : 40 C\n")
	s.Want(t, "gpu_temperature_celsius uuid=pci:0000:01:00.0", 40)
}

func TestSomeSectionsDoNotReplaceAWholeReport(t *testing.T) {
	whole := fixture("v100-418.txt")
	s := scrapeText(t, whole+"GPU 00000000:3B:00.0\n  Remapped Rows\n    Remapping Failure Occurred : Yes\n")
	s.Want(t, "gpu_temperature_celsius", 71)
	s.Want(t, "gpu_row_remap_failed", 1)
}

func TestLostGPUInAReport(t *testing.T) {
	for _, complaint := range []string{
		"GPU 0000:11:00.0: GPU is lost.  Reboot the system to recover this GPU",
		"GPU0000:11:00.0: Unknown Error",
		"GPU1: 0000:11:00.0: Unknown Error",
		"GPU1: Unknown Error",
	} {
		s := scrapeText(t, "Unable to determine the device handle for "+complaint+"\n"+machine(3, 1))
		s.Want(t, "gpu_up", 1, 0, 1)
		s.Want(t, "gpu_info gpu=2 pci_bus_id=0000:12:00.0", 1)
	}
	s := scrapeText(t, strings.Replace(machine(2), "71 C", "GPU is lost", 1))
	s.Want(t, "gpu_error gpu=0 reason=lost", 1)
	s.Want(t, "gpu_temperature_celsius", 71)
}

func FuzzParse(f *testing.F) {
	for _, file := range fixtures {
		f.Add([]byte(fixture(file)))
	}
	f.Add([]byte("Unable to determine the device handle for GPU1: Unknown Error"))
	f.Fuzz(func(t *testing.T, data []byte) {
		source, err := smi.Parse(bytes.NewReader(data))
		if err != nil {
			return
		}
		devices := Must(source.Discover(context.Background())).Devices
		if len(devices) == 0 {
			t.Error("a report with no GPU was accepted")
		}
		Equal(t, "GPUs in a scrape", len(scrape(t, source).Values("gpu_up")), len(devices))
	})
}
