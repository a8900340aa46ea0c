package httpapi

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/exporter-toolkit/web"
)

// drainTimeout is how long requests under way get at shutdown. With the
// Sampler's own wait it keeps an exit under 5 s.
const drainTimeout = time.Second

// Listeners says where to serve.
type Listeners struct {
	// Web is the metrics port. Its TLS and basic auth hold for the API port too.
	Web *web.FlagConfig
	// Activated, if not empty, are systemd's sockets, which replace Web's addresses.
	Activated []net.Listener
	// APIAddress and Socket may be empty.
	APIAddress, Socket string
}

// Serve serves until ctx ends or the metrics port fails. Trouble with the other listeners is only logged.
func (s *Server) Serve(ctx context.Context, l Listeners) error {
	if err := web.Validate(*l.Web.WebConfigFile); err != nil {
		return fmt.Errorf("read --web.config.file %s: %w", *l.Web.WebConfigFile, err)
	}
	public, local, socket := limitedServer(s.Handler(Public)), limitedServer(s.Handler(Local)), limitedServer(s.Handler(Socket))
	defer shutDown(public, local, socket)

	if l.Socket != "" {
		if listener, err := listenOnSocket(ctx, l.Socket); err != nil {
			s.Log.Error("going on without the socket", "err", fmt.Errorf("%w; set --api.socket", err))
		} else {
			defer func() { _ = listener.Close() }()    // This removes its file.
			go func() { _ = socket.Serve(listener) }() // It ends only with the listener.
		}
	}

	failed := make(chan error, 1)
	go func() {
		if len(l.Activated) > 0 {
			failed <- web.ServeMultiple(l.Activated, public, l.Web, s.Log)
		} else {
			failed <- web.ListenAndServe(public, l.Web, s.Log)
		}
	}()
	if l.APIAddress != "" {
		go func() {
			listener, err := net.Listen("tcp", l.APIAddress)
			if err == nil {
				err = web.Serve(listener, local, l.Web, s.Log.With("listener", "api"))
			}
			if !errors.Is(err, http.ErrServerClosed) {
				s.Log.Error("going on without the API port", "err", fmt.Errorf("%w; set --api.listen-address", err))
			}
		}()
	}

	select {
	case <-ctx.Done():
		return nil
	case err := <-failed:
		return fmt.Errorf("%w; set --web.listen-address (Prometheus itself takes :9090 by default)", err)
	}
}

func shutDown(servers ...*http.Server) {
	ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	for _, server := range servers {
		if server.Shutdown(ctx) != nil {
			_ = server.Close() // The process is ending.
		}
	}
}
