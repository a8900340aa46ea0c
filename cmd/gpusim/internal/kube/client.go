// Package kube joins a simulated cluster to a real Kubernetes API server.
package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const requestTimeout = 30 * time.Second

// A client knows only the core API. The typed ones link all of Kubernetes's.
type client struct{ *rest.RESTClient }

func connect(kubeconfig string) (client, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return client{}, fmt.Errorf("--kubeconfig: %w", err)
	}
	scheme := runtime.NewScheme()
	if err := core.AddToScheme(scheme); err != nil {
		return client{}, err
	}
	config.APIPath, config.GroupVersion, config.NegotiatedSerializer = "/api", &core.SchemeGroupVersion, serializer.NewCodecFactory(scheme).WithoutConversion()
	config.UserAgent, config.QPS, config.Burst = "gpusim", 100, 200
	c, err := rest.RESTClientFor(config)
	return client{c}, err
}

func (c client) nodes(ctx context.Context) ([]core.Node, error) {
	var list core.NodeList
	if err := c.Get().Resource("nodes").Timeout(requestTimeout).Do(ctx).Into(&list); err != nil {
		return nil, fmt.Errorf("list the nodes: %w", err)
	}
	return list.Items, nil
}

type object = map[string]any

// patch changes a node, unless someone else has since it was read. It returns the node as it then is.
func (c client) patch(ctx context.Context, node *core.Node, metadata, status object) (*core.Node, error) {
	request, change := c.Patch(types.MergePatchType).Resource("nodes").Name(node.Name).Timeout(requestTimeout), object{"metadata": metadata}
	if metadata["resourceVersion"] = node.ResourceVersion; status != nil {
		request, change["status"] = request.SubResource("status"), status
	}
	body, err := json.Marshal(change)
	if err != nil {
		return nil, err
	}
	var after core.Node
	return &after, request.Body(body).Do(ctx).Into(&after)
}
