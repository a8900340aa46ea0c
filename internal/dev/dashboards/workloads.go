package dashboards

import "fmt"

func workloads() board {
	const picked = `{workload_namespace=~"$namespace", account=~"$account", user=~"$user"}`
	// shares is each workload's part of a GPU: its slice's by memory, divided among all who hold that.
	const sliceShare = "gpu_mig_memory_total_bytes / on (job, uuid) group_left sum by (job, uuid) (gpu_mig_memory_total_bytes)"
	const holders = "count by (uuid, gpu_instance) (gpu_workload_info)"
	// The slices of a lost GPU have no size.
	const evenShare = holders + " ^ 0 / on (uuid) group_left count by (uuid) (" + holders + ")"
	shares := fmt.Sprintf("(%s * on (uuid, gpu_instance) group_left () ((max by (uuid, gpu_instance) (%s) or %s) / %s))", ofModel("gpu_workload_info"+picked), sliceShare, evenShare, holders)
	idle := "(" + shares + " and max_over_time(gpu_workload_utilization_ratio[15m]) < 0.05)"
	busiest := "max by (uuid) " + ofModel("gpu_workload_utilization_ratio"+picked)
	const idleMeans = "Idle is under 5% utilisation for 15 minutes, or since the workload began. Use that cannot be measured is never idle."

	// "unless vector(0)" drops the group that lacks the label.
	by := func(title, label, of, about string) panel {
		return panel{
			kind: bars, width: 8, unit: count, title: title, about: about, empty: "None",
			queries: one("{{"+label+"}}", fmt.Sprintf(`sort_desc(topk(10, sum by (%[1]s) (%[2]s) unless vector(0)))`, label, of)),
		}
	}
	const job = "workload_namespace, workload_pod, slurm_job, user, account"
	jobColumns := []string{"workload_namespace", "workload_pod", "slurm_job", "user", "account"}
	return board{
		name: "workloads", title: "GPU workloads and waste", about: "Who holds the GPUs, and who leaves them idle.", from: "now-24h",
		variables: []variable{
			modelVariable,
			{name: "namespace", title: "Namespace", query: "label_values(gpu_workload_info, workload_namespace)"},
			{name: "account", title: "Account", query: "label_values(gpu_workload_info, account)"},
			{name: "user", title: "User", query: "label_values(gpu_workload_info, user)"},
		},
		panels: []panel{
			{kind: stat, width: 6, unit: count, title: "Workloads", about: "Pods, jobs and users that hold a GPU.", queries: one("", orZero("count(group by ("+job+") "+shares+")"))},
			{kind: stat, width: 6, unit: count, title: "GPUs held", about: "The shares of one GPU add up to 1 at most.", queries: one("", orZero("sum"+shares))},
			{kind: stat, width: 6, unit: count, title: "Held but idle", about: idleMeans, queries: one("", orZero("sum"+idle)), colours: anyIs("orange")},
			{
				kind: stat, width: 6, unit: ratio, title: "Mean utilisation", about: "Of the workloads, on each GPU or slice that they hold.", colours: moreIsBetter,
				queries: one("", "avg"+ofModel("gpu_workload_utilization_ratio"+picked)),
			},
			{
				kind: chart, width: 24, unit: count, title: "Held GPUs", stacked: true,
				about:   "Whole GPUs, by whether a chosen workload had 5% utilisation there at that moment. Those that cannot tell are left out.",
				queries: []query{{"in use", "sum(" + busiest + " >= bool 0.05)"}, {"idle", "sum(" + busiest + " < bool 0.05)"}},
			},
			by("Held, by namespace", "workload_namespace", shares, "The ten Kubernetes namespaces with the most."),
			by("Held, by account", "account", shares, "The ten Slurm accounts with the most."),
			by("Held, by user", "user", shares, "The ten users with the most."),
			by("Idle, by namespace", "workload_namespace", idle, idleMeans),
			by("Idle, by account", "account", idle, idleMeans),
			by("Idle, by user", "user", idle, idleMeans),
			{
				kind: table, width: 24, unit: count, title: "Idle jobs and pods", about: idleMeans, columns: append([]string{"instance"}, jobColumns...),
				queries: one("GPUs idle", "topk(200, sum by (instance, "+job+") "+idle+")"),
			},
			{
				kind: table, width: 12, unit: count, title: "Largest jobs and pods", about: "By the GPUs that they hold, on all nodes.", columns: jobColumns,
				queries: one("GPUs", "topk(200, sum by ("+job+") "+shares+")"),
			},
			{
				kind: table, width: 12, unit: ratio, title: "Least busy jobs and pods", about: "By mean utilisation in the last 15 minutes.", columns: jobColumns,
				queries: one("Utilisation", "bottomk(200, avg by ("+job+") (avg_over_time(gpu_workload_utilization_ratio[15m]) and "+shares+"))"),
			},
		},
	}
}
