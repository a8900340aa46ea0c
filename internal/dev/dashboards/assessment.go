package dashboards

import "fmt"

// metrics is what an assessment needs of an exporter. Each expression has one series for each GPU of the chosen models.
type metrics struct {
	name, title, about string
	model              variable
	modelLabel         string
	// all is 1, and has the model's label. allocated is 1 or 0.
	all, allocated, allocatedMeans string
	utilization, used, capacity    string
}

var gputlMetrics = metrics{
	name: "assessment", title: "GPU assessment", about: "How much of the cluster is allocated and used. The pod panels need kube-state-metrics.",
	model: modelVariable, modelLabel: "model",
	all:       `group by (uuid, model) (gpu_info{model=~"$model"})`,
	allocated: "max by (uuid) " + ofModel("gpu_allocated"), allocatedMeans: "A GPU is allocated if a pod, job or user holds it or a slice of it, busy or idle.",
	utilization: "avg by (uuid) " + ofModel("(gpu_utilization_ratio or gpu_mig_graphics_active_ratio)"),
	used:        "max by (uuid) " + ofModel("gpu_memory_used_bytes"),
	capacity:    "max by (uuid) " + ofModel("gpu_memory_total_bytes"),
}

// dcgm-exporter repeats a series for each job on a GPU, and has one for each slice.
func perPlace(metric string) string {
	return fmt.Sprintf(`max by (UUID, GPU_I_ID) (%s{modelName=~"$model"})`, metric)
}

var dcgmMetrics = metrics{
	name: "assessment-dcgm", title: "GPU assessment (dcgm-exporter)", about: "The same from dcgm-exporter's metrics, with no gputld. The pod panels need kube-state-metrics.",
	model: variable{name: "model", title: "GPU model", query: "label_values(DCGM_FI_DEV_FB_USED, modelName)"}, modelLabel: "modelName",
	all: `group by (UUID, modelName) (DCGM_FI_DEV_FB_USED{modelName=~"$model"})`,
	// Where Prometheus labels a target with its pod, that is the exporter's own, and the workload's is exported_pod.
	allocated: `group by (UUID) (DCGM_FI_DEV_FB_USED{modelName=~"$model", exported_pod!=""} or DCGM_FI_DEV_FB_USED{modelName=~"$model", hpc_job!=""}` +
		` or DCGM_FI_DEV_FB_USED{modelName=~"$model", pod!="", pod!~".*dcgm-exporter.*"}) or group(DCGM_FI_DEV_FB_USED{gpu="0"}) * 0`,
	allocatedMeans: "A GPU is allocated if its series name a pod or a job. The exporter's own pod must have dcgm-exporter in its name, or be left out of the labels.",
	utilization:    "avg by (UUID) (" + perPlace("DCGM_FI_DEV_GPU_UTIL") + " / 100 or " + perPlace("DCGM_FI_PROF_GR_ENGINE_ACTIVE") + ")",
	used:           "sum by (UUID) (" + perPlace("DCGM_FI_DEV_FB_USED") + " * 2^20)",
	// The default counters have no total, and older ones nothing reserved.
	capacity: fmt.Sprintf("sum by (UUID) ((%[1]s + %[2]s + %[3]s or %[1]s + %[2]s) * 2^20)", perPlace("DCGM_FI_DEV_FB_USED"), perPlace("DCGM_FI_DEV_FB_FREE"), perPlace("DCGM_FI_DEV_FB_RESERVED")),
}

// pods counts those in a phase that ask for a GPU or a slice. It is absent with no kube-state-metrics.
func pods(phase string) string {
	return fmt.Sprintf(`count(max by (namespace, pod) (kube_pod_status_phase{phase=%q}) == 1`+
		` and on (namespace, pod) kube_pod_container_resource_requests{resource=~"nvidia_com_.+"} > 0) or group(kube_pod_status_phase) * 0`, phase)
}

func assessment(m metrics) board {
	total := "count(" + m.all + ")"
	allocated := "sum(" + m.allocated + ")"
	utilization, used, capacity := "avg("+m.utilization+")", "sum("+m.used+")", "sum("+m.capacity+")"
	const (
		utilizationMeans = "The mean of all GPUs that tell it, allocated or not. It is green from 80%, and yellow from 50%."
		podsMeans        = "Pods that ask for an NVIDIA GPU of any model, from kube-state-metrics. Slurm has none."
		noPods           = "No kube-state-metrics"
	)
	return board{
		name: m.name, title: m.title, about: m.about, from: "now-24h", variables: []variable{m.model},
		panels: []panel{
			{kind: stat, width: 4, unit: count, title: "Total GPUs", about: "One in MIG mode counts once.", queries: one("", total)},
			{kind: stat, width: 4, unit: count, title: "Allocated GPUs", about: m.allocatedMeans, queries: one("", allocated)},
			{kind: stat, width: 4, unit: size, title: "Memory used", about: "Device memory of all GPUs.", queries: one("", used)},
			{kind: stat, width: 4, unit: size, title: "Memory capacity", about: "Device memory of all GPUs that answer.", queries: one("", capacity)},
			{kind: stat, width: 4, unit: count, title: "Running GPU pods", about: podsMeans, empty: noPods, queries: one("", pods("Running"))},
			{kind: stat, width: 4, unit: count, title: "Pending GPU pods", about: podsMeans, empty: noPods, queries: one("", pods("Pending")), colours: anyIs("orange")},
			{kind: chart, width: 18, unit: count, title: "Total and allocated GPUs", about: m.allocatedMeans, queries: []query{{"total", total}, {"allocated", allocated}}},
			{kind: gauge, width: 6, unit: ratio, title: "Allocation", about: "Allocated GPUs as a share of all.", queries: one("", allocated+" / "+total)},
			{kind: chart, width: 18, unit: ratio, title: "Utilisation over time", about: utilizationMeans, queries: one("mean", utilization)},
			{kind: gauge, width: 6, unit: ratio, title: "Average utilisation", about: utilizationMeans, queries: one("", utilization), colours: moreIsBetter},
			{kind: chart, width: 18, unit: size, title: "Memory used and capacity", about: "Device memory of all GPUs that answer.", queries: []query{{"capacity", capacity}, {"used", used}}},
			{kind: gauge, width: 6, unit: ratio, title: "Memory in use", about: "As a share of the capacity.", queries: one("", used+" / "+capacity)},
			{kind: chart, width: 18, unit: count, title: "GPU pods", about: podsMeans, empty: noPods, queries: []query{{"running", pods("Running")}, {"pending", pods("Pending")}}},
			{kind: bars, width: 6, unit: count, title: "GPUs by model", about: "One in MIG mode counts once.", queries: one("{{"+m.modelLabel+"}}", "count by ("+m.modelLabel+") ("+m.all+")")},
		},
	}
}
