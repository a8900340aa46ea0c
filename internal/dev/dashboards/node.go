package dashboards

import "strings"

func node() board {
	// An @ stands for the node, and a # for its chosen GPUs.
	picked := strings.NewReplacer("{#,", `{instance="$instance", gpu=~"$gpu",`, "#", `{instance="$instance", gpu=~"$gpu"}`, "{@,", `{instance="$instance",`, "@", `{instance="$instance"}`).Replace
	byGPU := func(title, unit, about, legend, expr string) panel {
		return panel{kind: chart, width: 8, title: title, unit: unit, about: about, queries: one("GPU {{gpu}}"+legend, picked(expr))}
	}
	quiet := func(p panel) panel {
		p.empty = "None"
		return p
	}
	return board{
		name: "node", title: "GPU node detail", about: "One node, and each of its GPUs.", from: "now-3h",
		variables: []variable{
			{name: "instance", title: "Node", query: "label_values(gpu_driver_paused, instance)", single: true},
			{name: "gpu", title: "GPU", query: picked("label_values(gpu_info@, gpu)")},
		},
		panels: []panel{
			{kind: stat, width: 4, unit: count, title: "GPUs that answer", about: "Absent during a pause.", queries: one("", picked("sum(gpu_up@)"))},
			{
				kind: stat, width: 4, unit: count, title: "Not healthy", about: "GPUs that are degraded, unknown or unhealthy.", colours: anyIs("red"),
				queries: one("", picked(`sum(gpu_health_state{@, state!="healthy"})`)),
			},
			{kind: stat, width: 4, unit: count, title: "Allocated", about: "GPUs that a pod, job or user holds.", queries: one("", picked("sum(gpu_allocated@)"))},
			{kind: stat, width: 4, unit: ratio, title: "Mean utilisation", about: "GPUs in MIG mode do not tell theirs.", queries: one("", picked("avg(gpu_utilization_ratio#)"))},
			{kind: stat, width: 4, unit: celsius, title: "Hottest", about: "The hottest core.", queries: one("", picked("max(gpu_temperature_celsius#)"))},
			{kind: stat, width: 4, unit: watts, title: "Total power", about: "Of the GPUs alone.", queries: one("", picked("sum(gpu_power_watts#)"))},
			{
				kind: table, width: 12, unit: count, title: "GPUs", about: "What they are, and their verdicts.", columns: []string{"gpu", "state", "model", "pci_bus_id", "serial", "uuid"},
				queries: one("", picked("(gpu_health_state# == 1) * on (job, uuid) group_left (model, pci_bus_id, serial) gpu_info@")),
			},
			{
				kind: table, width: 12, unit: count, title: "Findings", about: "gputl health, on the node, has the evidence.", columns: findingColumns,
				queries: one("", picked("gpu_health_finding# or gpu_node_health_finding@")),
			},
			{
				kind: table, width: 24, unit: size, title: "Workloads", about: "Who holds each GPU or slice.", queries: one("Memory", picked("gpu_workload_memory_used_bytes# or gpu_workload_info# * NaN")),
				columns: []string{"gpu", "gpu_instance", "kind", "workload_namespace", "workload_pod", "slurm_job", "user", "account"},
			},
			byGPU("Utilisation", ratio, "Share of time in which a kernel ran. MIG slices show from Hopper on.", " {{gpu_instance}}", "gpu_utilization_ratio# or gpu_mig_graphics_active_ratio#"),
			byGPU("SM activity", ratio, "Share of multiprocessors at work, from Hopper on. One small kernel gives full utilisation, but little of this.", "", "gpu_sm_active_ratio#"),
			byGPU("Tensor activity", ratio, "Share of time in which tensor cores worked, from Hopper on.", "", "gpu_tensor_active_ratio#"),
			byGPU("Memory used", size, "Device memory.", "", "gpu_memory_used_bytes#"),
			byGPU("Temperature", celsius, "Of the core.", "", "gpu_temperature_celsius#"),
			byGPU("Memory temperature", celsius, "On GPUs with HBM.", "", "gpu_memory_temperature_celsius#"),
			byGPU("Power", watts, "What each draws.", "", "gpu_power_watts#"),
			byGPU("SM clock", hertz, "One that is below the others under the same load holds up the whole job.", "", `gpu_clock_hertz{#, clock="sm"}`),
			quiet(byGPU("Time throttled", ratio, "Share of time at lowered clocks, by reason.", " {{reason}}", "rate(gpu_throttled_seconds_total#[$__rate_interval]) > 0")),
			byGPU("PCIe traffic", speed, "Both ways.", "", "sum by (gpu) (gpu_pcie_throughput_bytes_per_second#)"),
			byGPU("NVLink traffic", speed, "Both ways, on all links.", "", "sum by (gpu) (rate(gpu_nvlink_bytes_total#[$__rate_interval]))"),
			byGPU("NVLinks up", count, "Fewer than before is a fault.", "", `gpu_nvlink_links{#, state="active"}`),
			byGPU("Xids", count, "Since gputld started.", "", "gpu_xid_events_total#"),
			byGPU("ECC errors", count, "Since the driver was loaded.", " {{type}}", "gpu_ecc_errors_total#"),
			byGPU("PCIe replays", "ops", "Packets sent again, each second.", "", "rate(gpu_pcie_replays_total#[$__rate_interval])"),
		},
	}
}
