package smi_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/smi"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

// readSections reads a GPU that has only these sections, from text and from XML, which must agree.
// Each line is "Name" or "Name : value", with a space before it for each level.
func readSections(t *testing.T, sections string) gpu.Readings {
	t.Helper()
	text := "Driver Version : 570.86.15\nGPU 00000000:3B:00.0\n"
	xml := `<nvidia_smi_log><gpu id="00000000:3B:00.0">`
	var open []string
	closeTo := func(depth int) {
		for len(open) > depth {
			xml += "</" + open[len(open)-1] + ">"
			open = open[:len(open)-1]
		}
	}
	for line := range strings.SplitSeq(sections, "\n") {
		text += "  " + line + "\n"
		content := strings.TrimLeft(line, " ")
		closeTo(len(line) - len(content))
		name, value, _ := strings.Cut(content, " : ")
		tag := strings.ReplaceAll(strings.ToLower(name), " ", "_")
		xml += "<" + tag + ">" + value
		open = append(open, tag)
	}
	closeTo(0)
	xml += "</gpu></nvidia_smi_log>"

	read := func(report string) gpu.Readings {
		source := Must(smi.Parse(strings.NewReader(report)))
		return Must(source.Read(t.Context(), Must(source.Discover(t.Context())).Devices[0]))
	}
	Equal(t, "the XML form", fmt.Sprint(read(xml)), fmt.Sprint(read(text)))
	return read(text)
}

func TestFabric(t *testing.T) {
	const (
		completed = "Fabric\n State : Completed\n Status : "
		health    = completed + "Success\n Health\n  "
		vgpuHost  = "GPU Virtualization Mode\n Virtualization Mode : Host VGPU\n"
	)
	for _, c := range [][2]string{
		{"Fabric\n State : N/A\n Status : N/A", "//"},
		{"Fabric\n State : Not Supported\n Status : Not Supported", "//"},
		{"Fabric\n State : In Progress\n Status : N/A", "in_progress//"},
		{"Fabric\n State : Not Started\n Status : N/A", "not_started//"},
		{completed + "Insufficient Resources", "failed//Insufficient Resources"},
		{completed + "Not Supported", "excluded//"},
		{vgpuHost + completed + "Not Supported", "//"},
		{health + "Summary : N/A\n  Bandwidth : N/A\n  Incorrect Configuration : N/A", "completed//"},
		{
			health + "Bandwidth : Full\n  Route Unhealthy : False\n  Incorrect Configuration : None",
			"completed/healthy/",
		},
		{health + "Summary : Limited Capacity\n  Bandwidth : Degraded", "completed/limited/bandwidth is degraded"},
		{health + "Route Recovery in progress : True", "completed/limited/a route is being recovered"},
		{health + "Route Unhealthy : True", "completed/unhealthy/a route is unhealthy"},
		{
			health + "Access Timeout Recovery : True",
			"completed/unhealthy/the GPU is recovering from an access timeout",
		},
		{health + "Partition Assigned : False", "completed/unhealthy/the GPU is in no partition"},
		{health + "Partition Assigned : True", "completed/healthy/"},
		{health + "Incorrect Configuration : Insufficient Permissions", "completed//"},
		{
			health + "Incorrect Configuration : Insufficient Nvlinks",
			"completed/unhealthy/the configuration is incorrect (Insufficient Nvlinks)",
		},
	} {
		f := readSections(t, c[0]).Fabric
		Equal(t, c[0], fmt.Sprintf("%s/%s/%s", f.State, f.Health, f.Cause), c[1])
	}
}
