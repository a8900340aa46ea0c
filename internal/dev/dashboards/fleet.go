package dashboards

const exportersDown = `(up == 0 and on (job, instance) last_over_time(gpu_driver_paused[1d]) or up{job=~".*gputl.*"} == 0)`

const lastKnownFindings = "((uuid:gpu_health_finding:last or instance:gpu_node_health_finding:last) unless on (job, instance) up == 1)"

var findingColumns = []string{"gpu", "state", "reason", "action", "check", "uuid"}

func fleet() board {
	inState := func(state string) []query {
		return one("", orZero("count("+ofModel(`gpu_health_state{state="`+state+`"} == 1`)+")"))
	}
	return board{
		name: "fleet", title: "GPU fleet health", about: "What is broken, where, and what to do.", from: "now-6h",
		variables: []variable{modelVariable},
		panels: []panel{
			{kind: stat, width: 3, unit: count, title: "GPUs", about: "All that gputld knows of, lost and missing ones too.", queries: one("", `count(gpu_info{model=~"$model"})`)},
			{kind: stat, width: 3, unit: count, title: "Healthy", about: "GPUs with no finding.", queries: inState("healthy"), colours: colours{{Color: "green"}}},
			{kind: stat, width: 3, unit: count, title: "Degraded", about: "GPUs that can be used, but need attention.", queries: inState("degraded"), colours: anyIs("yellow")},
			{kind: stat, width: 3, unit: count, title: "Unhealthy", about: "GPUs to take out of service.", queries: inState("unhealthy"), colours: anyIs("red")},
			{kind: stat, width: 3, unit: count, title: "Unknown", about: "GPUs that gputld cannot see.", queries: inState("unknown"), colours: anyIs("purple")},
			{
				kind: stat, width: 3, unit: count, title: "Unhealthy nodes", about: "Nodes with an unhealthy GPU or a fault of their own, of any model.", colours: anyIs("red"),
				queries: one("", orZero(`count(gpu_node_health_state{state="unhealthy"} == 1)`)),
			},
			{kind: stat, width: 3, unit: count, title: "Exporters down", about: "Their GPUs are in none of these counts.", queries: one("", orZero("count"+exportersDown)), colours: anyIs("red")},
			{
				kind: stat, width: 3, unit: count, title: "Simulated nodes", about: "Nodes whose readings are not from hardware.", colours: colours{{Color: "text"}, {Value: new(1.0), Color: "orange"}},
				queries: one("", orZero(`count(gpu_driver_info{source="sim"})`)),
			},
			{
				kind: table, width: 24, unit: count, title: "Findings", about: "Each thing that is wrong, and what to do about it. One with no GPU is the node's own. With the alert rules, those of a node that is down stay, for any model.",
				columns: append([]string{"instance"}, findingColumns...), queries: one("", ofModel("gpu_health_finding")+" or gpu_node_health_finding or "+lastKnownFindings),
			},
			{
				kind: chart, width: 12, unit: count, title: "GPUs that are not healthy", about: "By state.", stacked: true,
				queries: one("{{state}}", "sum by (state) "+ofModel(`gpu_health_state{state!="healthy"}`)),
			},
			{
				kind: chart, width: 12, unit: count, title: "Findings by reason", about: "A rise on many nodes at once points to a driver, a policy or the room.", empty: "No findings", stacked: true,
				queries: one("{{reason}}", "count by (reason) "+ofModel("gpu_health_finding")),
			},
			{
				kind: table, width: 8, unit: count, title: "Xids", about: "GPUs whose last Xid of a code is in this time range, with the count since gputld started.", columns: []string{"instance", "gpu", "xid"},
				queries: one("Count", "topk(100, "+ofModel("gpu_xid_errors_total and gpu_xid_last_timestamp_seconds > time() - $__range_s")+")"),
			},
			{
				kind: table, width: 8, unit: celsius, title: "Hottest GPUs", about: "The 20 hottest cores now.", columns: []string{"instance", "gpu"},
				queries: one("Temperature", "topk(20, "+ofModel("gpu_temperature_celsius")+")"),
			},
			{
				kind: table, width: 8, unit: count, title: "Nodes out of sight", about: "The exporter is down or paused, or it cannot use the driver.", columns: []string{"instance", "reason"},
				queries: one("", `gpu_driver_error or label_replace(`+exportersDown+`, "reason", "exporter_down", "", "")`+
					` or label_replace(gpu_driver_paused == 1, "reason", "paused", "", "")`),
			},
			{
				kind: chart, width: 12, unit: count, title: "Throttled GPUs", about: "The power cap is normal under load. Thermal and hardware reasons are not.", empty: "None",
				queries: one("{{reason}}", "count by (reason) "+ofModel("gpu_throttled == 1")),
			},
			{kind: bars, width: 12, unit: count, title: "Nodes by driver", about: "Of any model.", queries: one("{{driver_version}}", "count by (driver_version) (gpu_driver_info)")},
		},
	}
}
