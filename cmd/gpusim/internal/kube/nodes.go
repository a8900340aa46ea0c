package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strconv"
	"strings"

	core "k8s.io/api/core/v1"

	"github.com/gputl/gputl/internal/sim/simcluster"
)

const (
	gpuResource = "nvidia.com/gpu"
	// mark is the annotation of a node that we have given GPUs. Its value is how many.
	mark = "gpusim/simulated-gpus"
)

var ourLabels = []string{
	"nvidia.com/gpu.product", "nvidia.com/gpu.count", "nvidia.com/gpu.memory", "nvidia.com/gpu.family", "nvidia.com/gpu.machine", "nvidia.com/cuda.driver.major",
}

const machine = "gpusim"

var notInALabel = regexp.MustCompile(`[^\w.-]+`)

func labelsOf(n *simcluster.Node) map[string]string {
	word := func(text string) string {
		return strings.Trim(fmt.Sprintf("%.63s", notInALabel.ReplaceAllString(text, "-")), "-_.")
	}
	major, _, _ := strings.Cut(n.Driver.Version, ".")
	values := []string{
		word(n.GPU.Model), strconv.Itoa(n.Pool.Count), fmt.Sprintf("%.0f", n.GPU.Readings.Memory.TotalBytes.Or(0)/(1<<20)),
		word(strings.ToLower(cmp.Or(n.GPU.Architecture, "undefined"))), machine, major,
	}
	labels := map[string]string{}
	for i, name := range ourLabels {
		labels[name] = values[i]
	}
	return labels
}

// hardware matches the labels by which feature discovery and the clouds tell of a GPU, even with no driver.
var hardware = regexp.MustCompile(`^feature\.node\.kubernetes\.io/pci-(\w+_)?10de\b|^cloud\.google\.com/gke-accelerator$|/accelerator$|/instance-gpu-`)

// realGPUs returns what shows that a node has GPUs that are not ours, or "".
func realGPUs(node *core.Node) string {
	given, ours := node.Annotations[mark]
	for name, quantity := range node.Status.Capacity {
		setByUs := ours && name == gpuResource && quantity.String() == given
		if strings.HasPrefix(string(name), "nvidia.com/") && !quantity.IsZero() && !setByUs {
			return "its capacity of " + string(name)
		}
	}
	for name := range node.Labels {
		setByUs := ours && node.Labels["nvidia.com/gpu.machine"] == machine && slices.Contains(ourLabels, name)
		if hardware.MatchString(name) || strings.HasPrefix(name, "nvidia.com/") && !setByUs {
			return "its label " + name
		}
	}
	return ""
}

// give marks a node first, so that whatever fails after that can be undone.
func (c client) give(ctx context.Context, node *core.Node, n *simcluster.Node) (err error) {
	count, labels := strconv.Itoa(n.Pool.Count), labelsOf(n)
	if given, ours := node.Annotations[mark]; ours && given != count {
		if node, err = c.takeBack(ctx, node); err != nil {
			return err
		}
	}
	stale := node.Annotations[mark] != count
	for name, value := range labels {
		stale = stale || node.Labels[name] != value
	}
	if stale {
		if node, err = c.patch(ctx, node, object{"labels": labels, "annotations": object{mark: count}}, nil); err != nil {
			return err
		}
	}
	if capacity, allocatable := node.Status.Capacity[gpuResource], node.Status.Allocatable[gpuResource]; capacity.String() != count || allocatable.String() != count {
		_, err = c.patch(ctx, node, object{}, capacityOf(count))
	}
	return err
}

func capacityOf(count any) object {
	return object{"capacity": object{gpuResource: count}, "allocatable": object{gpuResource: count}}
}

// takeBack undoes give. It leaves what a real device plugin or feature discovery has written since.
func (c client) takeBack(ctx context.Context, node *core.Node) (_ *core.Node, err error) {
	given, ours := node.Annotations[mark]
	if !ours {
		return node, nil
	}
	labels := object{}
	if node.Labels["nvidia.com/gpu.machine"] == machine {
		for _, name := range ourLabels {
			labels[name] = nil
		}
		if capacity, has := node.Status.Capacity[gpuResource]; has && (capacity.String() == given || capacity.IsZero()) {
			if node, err = c.patch(ctx, node, object{}, capacityOf(nil)); err != nil {
				return nil, err
			}
		}
	}
	return c.patch(ctx, node, object{"labels": labels, "annotations": object{mark: nil}}, nil)
}

// Teardown takes from all nodes what gpusim gave them.
func Teardown(ctx context.Context, kubeconfig string, log *slog.Logger) error {
	c, err := connect(kubeconfig)
	if err != nil {
		return err
	}
	// A node that changes meanwhile is refused, and tried again.
	for range 5 {
		nodes, listErr := c.nodes(ctx)
		if listErr != nil {
			return listErr
		}
		err = nil
		for i := range nodes {
			if _, failure := c.takeBack(ctx, &nodes[i]); failure != nil {
				err = errors.Join(err, fmt.Errorf("node %s: %w", nodes[i].Name, failure))
			} else if nodes[i].Annotations[mark] != "" {
				log.Info("took back the simulated GPUs", "node", nodes[i].Name)
			}
		}
		if err == nil {
			break
		}
	}
	return err
}
