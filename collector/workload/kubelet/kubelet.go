// Package kubelet tells which pods hold GPUs, from the kubelet's pod-resources
// API. It needs no access to the API server. Of gputl's packages, it alone links gRPC.
package kubelet

import (
	"context"
	"fmt"
	"net"
	"os"
	"regexp"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/workload"
)

// Where the kubelet usually keeps its socket, and the links to its containers' logs.
const (
	DefaultSocket = "/var/lib/kubelet/pod-resources/kubelet.sock"
	DefaultLogDir = "/var/log/containers"
)

// maxAnswerBytes is well above gRPC's default of 4 MiB, which a node with many devices exceeds.
const maxAnswerBytes = 64 << 20

type source struct {
	socket string
	logDir string
}

// An Option configures the Source.
type Option func(*source)

// WithLogDir sets the folder of links to containers' logs. Only the links' names are read.
// Nothing else on a node ties a process's container id to its pod.
func WithLogDir(path string) Option {
	return func(s *source) { s.logDir = path }
}

// NewSource returns a Source for the kubelet at a socket.
func NewSource(socket string, options ...Option) workload.Source {
	s := &source{socket: strings.TrimPrefix(socket, "unix://"), logDir: DefaultLogDir}
	for _, option := range options {
		option(s)
	}
	return s
}

func (*source) Name() string { return "kubelet" }

func (s *source) Allocations(ctx context.Context) (*workload.Allocations, error) {
	pods, err := s.listPods(ctx)
	if err != nil {
		return nil, fmt.Errorf("ask the kubelet at %s: %w", s.socket, err)
	}
	allocations := &workload.Allocations{Aliases: s.containersByID()}
	for _, pod := range pods {
		for _, container := range pod.GetContainers() {
			devices := devicesOf(container)
			if len(devices) == 0 {
				continue
			}
			holder := gpu.Holder{
				Kind:      gpu.WorkloadPod,
				Namespace: pod.GetNamespace(),
				Pod:       pod.GetName(),
				Container: container.GetName(),
			}
			allocations.Claims = append(allocations.Claims, workload.Claim{Holder: holder, Devices: devices})
		}
	}
	return allocations, nil
}

// listPods makes a new connection each time, since a kubelet that restarts makes a new socket.
func (s *source) listPods(ctx context.Context) ([]*podresources.PodResources, error) {
	dialSocket := func(ctx context.Context, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", s.socket)
	}
	conn, err := grpc.NewClient("passthrough:///localhost",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(dialSocket))
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	client := podresources.NewPodResourcesListerClient(conn)
	answer, err := client.List(ctx, &podresources.ListPodResourcesRequest{}, grpc.MaxCallRecvMsgSize(maxAnswerBytes))
	return answer.GetPodResources(), err
}

// logName captures the pod, the namespace, the container and the container's id from the name of a link to a log.
var logName = regexp.MustCompile(`^([^_]+)_([^_]+)_(.+)-([0-9a-f]{64})\.log$`)

func (s *source) containersByID() map[string]gpu.Holder {
	// The folder is optional. Without it, a process is known to be a pod's only where that pod has the GPU alone.
	entries, _ := os.ReadDir(s.logDir)
	containers := make(map[string]gpu.Holder, len(entries))
	for _, entry := range entries {
		match := logName.FindStringSubmatch(entry.Name())
		if match == nil {
			continue
		}
		id := match[4]
		containers[id] = gpu.Holder{Kind: gpu.WorkloadPod, Pod: match[1], Namespace: match[2], Container: match[3]}
	}
	return containers
}
