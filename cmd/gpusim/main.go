// Command gpusim simulates a cluster of GPU nodes in one process.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/alecthomas/kingpin/v2"

	"github.com/gputl/gputl/cmd/gpusim/internal/kube"
	"github.com/gputl/gputl/internal/base/buildinfo"
	"github.com/gputl/gputl/internal/base/logging"
	"github.com/gputl/gputl/internal/base/statedir"
	"github.com/gputl/gputl/internal/daemon/simnode"
	"github.com/gputl/gputl/internal/sim/simcluster"
	"github.com/gputl/gputl/internal/sim/topology"
	"github.com/gputl/gputl/policy"
)

type flags struct {
	simcluster.Config
	daemon                                   simnode.Options
	topology, address, kubeconfig, tokenFile string
}

func main() {
	app := kingpin.New("gpusim", "Simulates a cluster of GPU nodes, each a whole gputld, for one Prometheus to scrape.").Version(buildinfo.Print("gpusim")).UsageWriter(os.Stdout)
	app.HelpFlag.Short('h')
	var f flags
	var log logging.Flags
	log.Declare(app)
	app.Flag("kubeconfig", "Give GPUs to this Kubernetes cluster's labelled nodes, and load them with its pods. There is no default.").PlaceHolder("FILE").StringVar(&f.kubeconfig)
	serve := app.Command("run", "Run the cluster.").Default()
	serve.Flag("topology", "File of node pools, such as examples/topology.yaml or fake-gpu-operator's values.").Required().PlaceHolder("FILE").StringVar(&f.topology)
	serve.Flag("web.listen-address", "Address of /sd, for Prometheus's http_sd_configs, and of /nodes/NAME/.").Default("127.0.0.1:9836").StringVar(&f.address)
	serve.Flag("seed", "Picks the UUIDs, the workloads and the faults.").Default("0").StringVar(&f.Seed)
	serve.Flag("policy.dir", "Policy folder for every node.").PlaceHolder("DIR").StringVar(&f.daemon.PolicyDir)
	serve.Flag("dcgm.enable", "Also export the metrics of dcgm-exporter.").BoolVar(&f.daemon.ExportDCGM)
	serve.Flag("token-file", "File with a token that admits changes, such as gputl sim fault.").PlaceHolder("FILE").StringVar(&f.tokenFile)
	teardown := app.Command("teardown", "Take from a Kubernetes cluster's nodes all that gpusim gave them. Stop gpusim first.")
	command, err := app.Parse(os.Args[1:])
	if err == nil && command == teardown.FullCommand() && f.kubeconfig == "" {
		err = errors.New("teardown needs --kubeconfig")
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "gpusim: %v; try --help\n", err)
		os.Exit(2)
	}

	// Thousands of nodes each say that they have started.
	if f.Log, f.NodeLog = log.New(), slog.New(slog.DiscardHandler); log.Level == "debug" {
		f.NodeLog = f.Log
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	if command == teardown.FullCommand() {
		err = kube.Teardown(ctx, f.kubeconfig, f.Log)
	} else {
		err = f.run(ctx)
	}
	if stop(); err != nil {
		f.Log.Error("cannot run", "err", err)
		os.Exit(1)
	}
}

func (f *flags) newCluster() (_ *simcluster.Cluster, err error) {
	if f.Topology, err = topology.Read(f.topology); err != nil {
		return nil, err
	}
	if f.tokenFile != "" {
		if f.daemon.Token, err = statedir.ReadToken(f.tokenFile); err != nil {
			return nil, fmt.Errorf("--token-file: %w", err)
		}
	}
	if f.daemon.PolicyDir != "" {
		if _, err := policy.Load(f.daemon.PolicyDir); err != nil {
			return nil, err
		}
	}
	f.StartDaemon = f.daemon.Start
	f.PodMetrics = f.kubeconfig == ""
	return simcluster.New(f.Config), nil
}

func (f *flags) run(ctx context.Context) error {
	cluster, err := f.newCluster()
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", f.address)
	if err != nil {
		return fmt.Errorf("%w; set --web.listen-address", err)
	}
	ownJobs := f.kubeconfig == ""
	if ownJobs {
		err = cluster.Populate()
	} else {
		err = kube.Follow(ctx, f.kubeconfig, cluster)
	}
	if err != nil {
		return err
	}

	began, failed := time.Now(), make(chan error, 1)
	cluster.Step(ctx, 0, ownJobs)
	go func() {
		failed <- (&http.Server{Handler: cluster.Handler(), ReadHeaderTimeout: 10 * time.Second}).Serve(listener)
	}()
	f.Log.Info("Listening on", "address", listener.Addr().String(), "simulated_nodes", len(cluster.Nodes()))
	for tick := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return nil
		case err := <-failed:
			return err
		case <-tick:
			cluster.Step(ctx, time.Since(began), ownJobs)
		}
	}
}
