package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/gputl/gputl/internal/dev/testkit"
)

// A kube is a real control plane, whose nodes and pods KWOK plays.
type kube struct {
	*testing.T
	config string
}

func startKubernetes(t *testing.T) kube {
	dir, etcd, peer, api, token := t.TempDir(), "http://"+freeAddress(), "http://"+freeAddress(), freeAddress(), rand.Text()
	_, port, _ := net.SplitHostPort(api)
	key := WriteFile(dir, "sa.key", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(Must(rsa.GenerateKey(rand.Reader, 2048)))})))
	k := kube{t, WriteFile(dir, "kubeconfig", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: bed,
clusters: [{name: bed, cluster: {server: "https://%s", certificate-authority: apiserver.crt}}],
users: [{name: admin, user: {token: %s}}], contexts: [{name: bed, context: {cluster: bed, user: admin}}]}`, api, token))}
	Check(os.Chmod(k.config, 0o600))
	start := func(program string, args ...string) { Start(t, k.command(program, args...)) }

	start("etcd", "--data-dir="+dir+"/etcd", "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)
	// This etcd is too old for WatchList.
	start("kube-apiserver", "--etcd-servers="+etcd, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port="+port,
		"--endpoint-reconciler-type=none", "--cert-dir="+dir, "--token-auth-file="+WriteFile(dir, "tokens", token+",admin,1,system:masters"),
		"--authorization-mode=RBAC", "--service-account-key-file="+key, "--service-account-signing-key-file="+key, "--service-account-issuer=https://"+api,
		"--service-cluster-ip-range=127.2.0.0/24", "--feature-gates=WatchList=false", "--allow-privileged")
	Eventually(t, "the API server is ready", func() bool { return k.command("kubectl", "get", "--raw=/readyz").Run() == nil })
	alone := []string{"--kubeconfig=" + k.config, "--secure-port=0", "--leader-elect=false"}
	start("kube-scheduler", alone...)
	start("kube-controller-manager", append(alone, "--controllers=daemonset,serviceaccount,garbagecollector,nodelifecycle")...)

	kwok := []string{"--kubeconfig=" + k.config, "--manage-all-nodes", "--node-lease-duration-seconds=40", "--node-ip=127.0.0.1", "--cidr=127.1.0.1/16"}
	for _, stage := range []string{"node/fast/node-initialize", "node/heartbeat-with-lease/node-heartbeat-with-lease", "pod/fast/pod-ready", "pod/fast/pod-delete"} {
		kwok = append(kwok, "-c", filepath.Join(filepath.Dir(installed(t, "kwok")), "../share/kwok", stage+".yaml"))
	}
	start("kwok", kwok...)
	k.await("default", "get", "serviceaccount", "default", "-o=jsonpath={.metadata.name}")
	return k
}

func (k kube) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(installed(k, program), args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+k.config, "HOME="+filepath.Dir(k.config), "KWOK_WORKDIR="+filepath.Dir(k.config))
	return cmd
}

// do returns what a program prints on its standard output.
func (k kube) do(program, input string, args ...string) string {
	k.Helper()
	var complaints strings.Builder
	cmd := k.command(program, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &complaints
	out, err := cmd.Output()
	if err != nil {
		k.Fatalf("%s: %v\n%s", cmd, err, &complaints)
	}
	return string(out)
}

func (k kube) ctl(args ...string) string {
	k.Helper()
	return k.do("kubectl", "", args...)
}

// await runs kubectl until it prints some words.
func (k kube) await(want string, args ...string) {
	k.Helper()
	var got string
	defer func() {
		if got != want {
			k.Logf("it printed %q", got)
		}
	}()
	Eventually(k, fmt.Sprintf("kubectl %v prints %q", args, want), func() bool {
		out, _ := k.command("kubectl", args...).Output()
		got = strings.Join(strings.Fields(string(out)), " ")
		return got == want
	})
}

// addNode takes labels and capacity as the inside of a YAML map. The node has the beta label that a controller would add a moment later.
func (k kube) addNode(name, labels, capacity string) {
	k.Helper()
	k.do("kubectl", fmt.Sprintf(`apiVersion: v1
kind: Node
metadata: {name: %s, labels: {kubernetes.io/os: linux, beta.kubernetes.io/os: linux, %s}}
status: {capacity: &c {cpu: "32", memory: 256Gi, pods: "110", %s}, allocatable: *c}`, name, labels, capacity), "create", "-f-")
}
