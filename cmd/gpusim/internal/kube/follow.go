package kube

import (
	"context"
	"errors"
	"time"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/gputl/gputl/internal/sim/simcluster"
)

type follower struct {
	client
	cluster     *simcluster.Cluster
	nodes, pods cache.Store
	// warned holds the last warning about each node or pod, so that none is repeated.
	warned, warnedBefore map[[2]string]bool
}

// Follow has a simulated node for each labelled one of a Kubernetes cluster, in the background, until ctx ends.
func Follow(ctx context.Context, kubeconfig string, cluster *simcluster.Cluster) error {
	c, err := connect(kubeconfig)
	if err != nil {
		return err
	}
	// An informer would try for ever, and say little of why.
	if _, err := c.nodes(ctx); err != nil {
		return err
	}
	changed := make(chan struct{}, 1)
	wake := func(any) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	var synced []cache.InformerSynced
	watch := func(resource string, kind runtime.Object) cache.Store {
		store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
			ListerWatcher: cache.NewListWatchFromClient(c, resource, core.NamespaceAll, fields.Everything()), ObjectType: kind,
			Handler: cache.ResourceEventHandlerFuncs{AddFunc: wake, DeleteFunc: wake, UpdateFunc: func(_, now any) { wake(now) }},
		})
		go informer.RunWithContext(ctx)
		synced = append(synced, informer.HasSynced)
		return store
	}
	f := &follower{client: c, cluster: cluster, nodes: watch("nodes", &core.Node{}), pods: watch("pods", &core.Pod{})}
	limited, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if !cache.WaitForCacheSync(limited.Done(), synced...) {
		return errors.New("cannot list and watch the cluster's nodes and pods")
	}
	go func() {
		for ctx.Err() == nil {
			f.reconcile(ctx)
			time.Sleep(200 * time.Millisecond)
			select {
			case <-ctx.Done():
			case <-changed:
			case <-time.After(10 * time.Second): // What has failed is tried again.
			}
		}
	}()
	return nil
}

func (f *follower) warn(about, message string) {
	key := [2]string{about, message}
	if f.warned[key] = true; !f.warnedBefore[key] {
		f.cluster.Log.Warn(message, "of", about)
	}
}

func (f *follower) reconcile(ctx context.Context) {
	f.warnedBefore, f.warned = f.warned, map[[2]string]bool{}
	pods, simulated := f.podsByNode(), map[string]bool{}
	for _, item := range f.nodes.List() {
		node := item.(*core.Node)
		var err error
		if n := f.nodeFor(node); n != nil {
			simulated[n.Name], err = true, f.give(ctx, node, n)
			n.Assign(ctx, f.seat(n.Tenants(), pods[n.Name]))
		} else {
			_, err = f.takeBack(ctx, node)
		}
		// After a conflict the newer node arrives by itself.
		if err != nil && !apierrors.IsConflict(err) && ctx.Err() == nil {
			f.warn(node.Name, "cannot change the node: "+err.Error())
		}
	}
	for _, n := range f.cluster.Nodes() {
		if !simulated[n.Name] {
			f.cluster.Remove(n.Name)
		}
	}
}

// nodeFor returns nil for a node that is to have no simulated GPUs.
func (f *follower) nodeFor(node *core.Node) *simcluster.Node {
	name := node.Labels[f.cluster.Topology.PoolLabel]
	if name == "" {
		return nil
	}
	if sign := realGPUs(node); sign != "" {
		f.warn(node.Name, "leaving the node alone, since "+sign+" shows real GPUs")
		return nil
	}
	pool, err := f.cluster.Topology.Pool(name)
	n := f.cluster.Node(node.Name)
	if err == nil && (n == nil || n.Pool != pool) {
		n, err = f.cluster.Add(node.Name, pool)
	}
	if err != nil {
		f.warn(node.Name, err.Error())
		return nil
	}
	return n
}
