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

// maxAnswerBytes is well past gRPC's own 4 MiB, which a node with many devices exceeds.
const maxAnswerBytes = 64 << 20

type source struct{ socket, logDir string }

// An Option configures the Source.
type Option func(*source)

// WithLogDir sets the folder of links to containers' logs. Only their names are
// read: they alone on a node tie a process's container id to its pod.
func WithLogDir(path string) Option { return func(s *source) { s.logDir = path } }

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
	pods, err := s.list(ctx)
	if err != nil {
		return nil, fmt.Errorf("ask the kubelet at %s: %w", s.socket, err)
	}
	all := &workload.Allocations{Aliases: s.containers()}
	for _, pod := range pods {
		for _, c := range pod.GetContainers() {
			if devices := devicesOf(c); devices != nil {
				holder := gpu.Holder{Kind: gpu.WorkloadPod, Namespace: pod.GetNamespace(), Pod: pod.GetName(), Container: c.GetName()}
				all.Claims = append(all.Claims, workload.Claim{Holder: holder, Devices: devices})
			}
		}
	}
	return all, nil
}

// list connects anew each time, since a kubelet that restarts makes its socket anew.
func (s *source) list(ctx context.Context) ([]*podresources.PodResources, error) {
	conn, err := grpc.NewClient("passthrough:///localhost", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", s.socket)
		}))
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	answer, err := podresources.NewPodResourcesListerClient(conn).List(ctx, &podresources.ListPodResourcesRequest{}, grpc.MaxCallRecvMsgSize(maxAnswerBytes))
	return answer.GetPodResources(), err
}

var (
	gpuResource = regexp.MustCompile(`^nvidia\.com/(gpu|mig-)`)
	// A site can give the resource any name, and other devices are under nvidia.com too.
	gpuID   = regexp.MustCompile(`^(GPU-|MIG-|nvidia\d)`)
	anyUUID = regexp.MustCompile(`(GPU|MIG)-[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}`)
	// NVIDIA's DRA driver names a whole GPU by its minor number. A slice's name tells its placement, which only root can look up.
	draGPU = regexp.MustCompile(`^gpu-(\d+)$`)
)

func devicesOf(c *podresources.ContainerResources) (ids []string) {
	for _, devices := range c.GetDevices() {
		isGPU := gpuResource.MatchString(devices.GetResourceName())
		for _, id := range devices.GetDeviceIds() {
			if isGPU || gpuID.MatchString(id) {
				ids = append(ids, id)
			}
		}
	}
	for _, claim := range c.GetDynamicResources() {
		for _, r := range claim.GetClaimResources() {
			if id := claimedDevice(r); id != "" {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

// claimedDevice returns "" for a device that is no GPU, and an id that nothing has for one that cannot be told.
func claimedDevice(r *podresources.ClaimResource) string {
	ours, names := r.GetDriverName() == "gpu.nvidia.com", r.GetDeviceName()
	for _, d := range r.GetCdiDevices() {
		ours, names = ours || strings.HasPrefix(d.GetName(), "k8s.gpu.nvidia.com/"), names+" "+d.GetName()
	}
	switch uuid, whole := anyUUID.FindString(names), draGPU.FindStringSubmatch(r.GetDeviceName()); {
	case !ours:
		return ""
	case uuid != "":
		return uuid
	case whole != nil:
		return "nvidia" + whole[1]
	}
	return "dra:" + r.GetDeviceName()
}

var logName = regexp.MustCompile(`^([^_]+)_([^_]+)_(.+)-([0-9a-f]{64})\.log$`)

// containers returns each container by its id.
func (s *source) containers() map[string]gpu.Holder {
	// Without it, processes are told apart only where a GPU has one pod.
	entries, _ := os.ReadDir(s.logDir)
	found := make(map[string]gpu.Holder, len(entries))
	for _, entry := range entries {
		if m := logName.FindStringSubmatch(entry.Name()); m != nil {
			found[m[4]] = gpu.Holder{Kind: gpu.WorkloadPod, Pod: m[1], Namespace: m[2], Container: m[3]}
		}
	}
	return found
}
