package dashboards

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gputl/gputl/internal/fleet/promql"
)

// chosenWorkloads selects what the viewer has chosen in the variables of the workloads' dashboard.
var chosenWorkloads = promql.Scope{`workload_namespace=~"$namespace"`, `account=~"$account"`, `user=~"$user"`}

// jobLabels identify a Slurm job, a pod or a user's processes, across GPUs and nodes.
var jobLabels = []string{"workload_namespace", "workload_pod", "slurm_job", "user", "account"}

var idleDefinition = fmt.Sprintf("A workload is idle if it has been below %g%% utilisation for 15 minutes, or since "+
	"it began. One whose utilisation is not reported never counts as idle.", 100*promql.IdleBelow)

func workloads() board {
	return board{
		name:        "workloads",
		title:       "GPU workloads and waste",
		description: "Who the GPUs are allocated to, and who leaves them idle.",
		from:        "now-24h",
		maxPoints:   clusterPoints,
		variables: []variable{
			modelVariable,
			{name: "namespace", title: "Namespace", query: "label_values(gpu_workload_info, workload_namespace)"},
			{name: "account", title: "Account", query: "label_values(gpu_workload_info, account)"},
			{name: "user", title: "User", query: "label_values(gpu_workload_info, user)"},
		},
		panels: slices.Concat(workloadTotals(), workloadRankings(), workloadTables()),
	}
}

// allocatedShares is each chosen workload's share of a GPU. A MIG instance is a share of its GPU by memory, and a GPU
// or MIG instance is split evenly among the workloads that hold it.
func allocatedShares() string {
	holders := fmt.Sprintf("count by (%s) (gpu_workload_info)", promql.DeviceLabels)
	// This is 1 for a whole GPU. It also serves for the MIG instances of a lost GPU, whose memory is not known.
	evenShares := fmt.Sprintf("%s ^ 0 / on (uuid) group_left count by (uuid) (%s)", holders, holders)
	shareOfOneHolder := fmt.Sprintf("(%s or %s) / %s", promql.All.MIGInstanceShares(), evenShares, holders)
	return fmt.Sprintf("(%s) * on (%s) group_left () (%s)",
		ofModel(chosenWorkloads.Select("gpu_workload_info")), promql.DeviceLabels, shareOfOneHolder)
}

// idleShares is allocatedShares for the idle workloads alone.
func idleShares() string {
	return fmt.Sprintf("%s and max_over_time(gpu_workload_utilization_ratio[15m]) < %g",
		allocatedShares(), promql.IdleBelow)
}

func workloadTotals() []panel {
	jobs := fmt.Sprintf("group by (%s) (%s)", strings.Join(jobLabels, ", "), allocatedShares())
	utilization := ofModel(chosenWorkloads.Select("gpu_workload_utilization_ratio"))
	busiestOnEachGPU := "max by (uuid) (" + utilization + ")"
	return []panel{{
		title: "Workloads", kind: stat, width: 6, unit: count,
		description: "The number of pods, jobs and users that hold a GPU.",
		queries:     oneQuery("", countOf(jobs)),
	}, {
		title: "Allocated GPUs", kind: stat, width: 6, unit: count,
		description: "The GPUs that the chosen workloads hold. A MIG instance, or a share of a GPU, counts as a " +
			"fraction of one.",
		queries: oneQuery("", orZero("sum("+allocatedShares()+")")),
	}, {
		title: "Allocated but idle", kind: stat, width: 6, unit: count,
		description: "The GPUs that idle workloads hold. " + idleDefinition,
		queries:     oneQuery("", orZero("sum("+idleShares()+")")),
		colours:     greenOnlyAtZero("orange"),
	}, {
		title: "Mean utilisation", kind: stat, width: 6, unit: ratio,
		description: "The mean utilisation of the chosen workloads, over each GPU or MIG instance that they hold.",
		queries:     oneQuery("", "avg("+utilization+")"),
		colours:     moreIsBetter,
	}, {
		title: "Allocated GPUs over time", kind: chart, width: 24, unit: count,
		description: fmt.Sprintf("Whole GPUs. A GPU is used if a chosen workload had at least %g%% utilisation "+
			"on it at that moment. Workloads whose utilisation is not reported are left out.", 100*promql.IdleBelow),
		queries: []query{
			{legend: "used", expr: fmt.Sprintf("sum(%s >= bool %g)", busiestOnEachGPU, promql.IdleBelow)},
			{legend: "idle", expr: fmt.Sprintf("sum(%s < bool %g)", busiestOnEachGPU, promql.IdleBelow)},
		},
		stacked: true,
	}}
}

func workloadRankings() []panel {
	allocated := func(title, label, owners string) panel {
		return topTen(title, label, allocatedShares(), "The ten "+owners+" that hold the most GPUs.")
	}
	idle := func(title, label, owners string) panel {
		return topTen(title, label, idleShares(), "The ten "+owners+" that hold the most idle GPUs. "+idleDefinition)
	}
	return []panel{
		allocated("Allocated, by namespace", "workload_namespace", "Kubernetes namespaces"),
		allocated("Allocated, by account", "account", "Slurm accounts"),
		allocated("Allocated, by user", "user", "users"),
		idle("Idle, by namespace", "workload_namespace", "Kubernetes namespaces"),
		idle("Idle, by account", "account", "Slurm accounts"),
		idle("Idle, by user", "user", "users"),
	}
}

// topTen adds up some shares by a label, and shows the ten largest sums.
func topTen(title, label, shares, description string) panel {
	// "unless vector(0)" drops the sum of the workloads that lack the label.
	sums := fmt.Sprintf("sum by (%s) (%s) unless vector(0)", label, shares)
	return panel{
		title: title, kind: bars, width: 8, unit: count,
		description: description,
		queries:     oneQuery("{{"+label+"}}", "sort_desc(topk(10, "+sums+"))"),
		noData:      "None",
	}
}

func workloadTables() []panel {
	job := strings.Join(jobLabels, ", ")
	recentUtilization := "avg_over_time(gpu_workload_utilization_ratio[15m]) and " + allocatedShares()
	return []panel{{
		title: "Idle jobs and pods", kind: table, width: 24, unit: count,
		description: "Up to 200 idle workloads, with the GPUs that they hold on each node. " + idleDefinition,
		queries:     oneQuery("GPUs idle", fmt.Sprintf("topk(200, sum by (instance, %s) (%s))", job, idleShares())),
		columns:     append([]string{"instance"}, jobLabels...),
	}, {
		title: "Largest jobs and pods", kind: table, width: 12, unit: count,
		description: "The 200 workloads that hold the most GPUs, on all nodes together.",
		queries:     oneQuery("GPUs", fmt.Sprintf("topk(200, sum by (%s) (%s))", job, allocatedShares())),
		columns:     jobLabels,
	}, {
		title: "Least busy jobs and pods", kind: table, width: 12, unit: ratio,
		description: "The 200 workloads with the lowest mean utilisation in the last 15 minutes.",
		queries:     oneQuery("Utilisation", fmt.Sprintf("bottomk(200, avg by (%s) (%s))", job, recentUtilization)),
		columns:     jobLabels,
	}}
}
