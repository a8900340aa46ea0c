//go:build linux && cgo

package main

import (
	"strings"
	"testing"

	"github.com/gputl/gputl/internal/dev/fakenvml"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

func TestDCGMNamesThroughNVML(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	WriteFile(dir, "0", "41\n42\n")
	d, lib := startOnFake(t, "--dcgm.enable", "--slurm.job-dir="+dir)
	lib.RaiseXid(1, 79)
	d.Await(t, "DCGM_FI_DEV_XID_ERRORS gpu=1 err_code=79", 79)
	d.Await(t, "DCGM_FI_DEV_GPU_TEMP gpu=0", 60, 60).Want(t, "DCGM_FI_DEV_GPU_TEMP hpc_job=42", 60)
	s := d.Await(t, "DCGM_FI_PROF_GR_ENGINE_ACTIVE gpu=2", 0.9)
	defaults := map[string]float64{
		"DEV_SM_CLOCK":                    1950,
		"DEV_MEM_CLOCK":                   2619,
		"DEV_MEMORY_TEMP":                 55,
		"DEV_GPU_TEMP":                    62,
		"DEV_POWER_USAGE":                 512.345,
		"DEV_TOTAL_ENERGY_CONSUMPTION":    1500,
		"DEV_PCIE_REPLAY_COUNTER":         9,
		"DEV_GPU_UTIL":                    87,
		"DEV_MEM_COPY_UTIL":               41,
		"DEV_ENC_UTIL":                    3,
		"DEV_DEC_UTIL":                    5,
		"DEV_XID_ERRORS":                  0,
		"DEV_FB_FREE":                     51080,
		"DEV_FB_USED":                     30000,
		"DEV_FB_RESERVED":                 479,
		"DEV_NVLINK_BANDWIDTH_TOTAL":      0,
		"DEV_VGPU_LICENSE_STATUS":         0,
		"DEV_UNCORRECTABLE_REMAPPED_ROWS": 1,
		"DEV_CORRECTABLE_REMAPPED_ROWS":   2,
		"DEV_ROW_REMAP_FAILURE":           0,
		"PROF_GR_ENGINE_ACTIVE":           0.9,
		"PROF_PIPE_TENSOR_ACTIVE":         0.6,
		"PROF_DRAM_ACTIVE":                0.35,
		"PROF_PCIE_TX_BYTES":              100 << 20,
		"PROF_PCIE_RX_BYTES":              200 << 20,
	}
	labels := " gpu=2 device=nvidia2 pci_bus_id=00000000:1C:00.0 DCGM_FI_DRIVER_VERSION=580.105.08" +
		" UUID=" + fakenvml.UUID(2)
	for name, want := range defaults {
		s.Want(t, "DCGM_FI_"+name+labels, want)
	}
	Equal(t, "families", strings.Count(string(s), "# TYPE DCGM_"), len(defaults))
	Contains(t, "scrape", string(s), "# TYPE DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION counter")
}

func TestDCGMCountersFile(t *testing.T) {
	t.Parallel()
	lib := nvml.New(t)
	lib.All().SetAll(map[string]int64{
		"field.75": 1, "field.77": 2, "field.78": 3, "field.79": 4, "field.45": 5, "throttle": 0x45,
	})
	text := "DCGM_FI_DEV_CPU_UTIL_TOTAL, gauge, x\n"
	wants := map[string]float64{
		"POWER_VIOLATION":                   2e9,
		"THERMAL_VIOLATION":                 1,
		"BOARD_LIMIT_VIOLATION":             2,
		"LOW_UTIL_VIOLATION":                3,
		"RELIABILITY_VIOLATION":             4,
		"CLOCK_THROTTLE_REASONS":            0x45,
		"NVLINK_CRC_DATA_ERROR_COUNT_TOTAL": 5,
		"NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL": 54,
		"NVLINK_REPLAY_ERROR_COUNT_TOTAL":   18,
		"NVLINK_RECOVERY_ERROR_COUNT_TOTAL": 36,
		"ECC_SBE_VOL_TOTAL":                 7,
		"ECC_DBE_AGG_TOTAL":                 1,
		"FB_TOTAL":                          81559,
		"ROW_REMAP_PENDING":                 0,
		"ENFORCED_POWER_LIMIT":              650,
	}
	for name := range wants {
		text += "DCGM_FI_DEV_" + name + ", gauge, x\n"
	}
	counters := WriteFile(t.TempDir(), "counters.csv", text)
	d := start(t, "--nvml.library="+lib.Path, "--dcgm.only", "--dcgm.counters="+counters)
	s := d.Await(t, "DCGM_FI_DEV_FB_TOTAL gpu=0", 81559)
	for name, want := range wants {
		s.Want(t, "DCGM_FI_DEV_"+name+" gpu=0", want)
	}
	Equal(t, "families", strings.Count(string(s), "# TYPE "), len(wants))
	Equal(t, "warnings", strings.Count(d.Log(), "DCGM_FI_DEV_CPU_UTIL_TOTAL is left out"), 1)
}
