package smi_test

import (
	"testing"

	. "github.com/gputl/gputl/internal/dev/testkit"
)

func TestLicense(t *testing.T) {
	const (
		mode   = "GPU Virtualization Mode\n Virtualization Mode : "
		status = "vGPU Software Licensed Product\n License Status : "
		guest  = mode + "VGPU\n" + status
	)
	for _, c := range [][2]string{
		{guest + "Licensed (Expiry: 2031-1-2 3:4:5 GMT)", "true"},
		{guest + "Unlicensed", "false"},
		{guest + "Unlicensed (Restricted)", "false"},
		{guest + "Unlicensed (Unrestricted)", "false"},
		{guest + "Unlicensed\n License Status : Licensed", "true"},
		{guest + "N/A", ""},
		{status + "Unlicensed", "false"},
		{"GRID Licensed Product\n License Status : Unlicensed", "false"},
		{mode + "VGPU", ""},
		{mode + "None\n" + status + "Unlicensed", ""},
		{mode + "Pass-Through\n" + status + "Unlicensed", ""},
	} {
		Equal(t, c[0], readSections(t, c[0]).Licensed.String(), c[1])
	}
}
