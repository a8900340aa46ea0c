package httpapi

import (
	"bytes"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxClients is for each listener, so that no crowd at one keeps an operator from another.
	maxClients = 256
	// maxAtWork is how many scrapes of a listener are worked on at once, and how many other reads.
	maxAtWork = 4

	headerTimeout  = 10 * time.Second
	requestTimeout = 30 * time.Second
	answerTimeout  = time.Minute
	idleTimeout    = 5 * time.Minute
)

func limitedServer(h http.Handler) *http.Server {
	return &http.Server{
		Handler: h, ConnState: (&crowd{since: map[net.Conn]arrival{}, perHost: map[string]int{}}).note, MaxHeaderBytes: 64 << 10,
		ReadHeaderTimeout: headerTimeout, ReadTimeout: requestTimeout, WriteTimeout: answerTimeout, IdleTimeout: idleTimeout,
	}
}

// A crowd caps a listener's connections. To refuse a new one would let slow clients keep Prometheus
// out, so it closes an old one: that which has been still for longest, of the host that has the most.
type crowd struct {
	mu      sync.Mutex
	since   map[net.Conn]arrival
	perHost map[string]int
	clock   uint64
}

type arrival struct {
	host  string
	clock uint64
}

func (c *crowd) note(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clock++
	switch known, ok := c.since[conn]; {
	case state == http.StateNew:
		if len(c.since) >= maxClients {
			c.makeRoom()
		}
		host, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
		c.since[conn] = arrival{host, c.clock}
		c.perHost[host]++
	case !ok:
	case state == http.StateClosed || state == http.StateHijacked:
		c.drop(conn)
	default:
		c.since[conn] = arrival{known.host, c.clock}
	}
}

func (c *crowd) makeRoom() {
	var victim net.Conn
	var worst arrival
	for conn, a := range c.since {
		if more := c.perHost[a.host] - c.perHost[worst.host]; victim == nil || more > 0 || more == 0 && a.clock < worst.clock {
			victim, worst = conn, a
		}
	}
	c.drop(victim)
	// TLS would first try to say goodbye, to a client that may not listen.
	if wrapped, ok := victim.(interface{ NetConn() net.Conn }); ok {
		victim = wrapped.NetConn()
	}
	_ = victim.Close()
}

func (c *crowd) drop(conn net.Conn) {
	host := c.since[conn].host
	delete(c.since, conn)
	if c.perHost[host]--; c.perHost[host] == 0 {
		delete(c.perHost, host)
	}
}

// A lane bounds how many requests are worked on at once. An answer is
// sent only after its place is given up, so a slow reader holds up nobody.
type lane chan struct{}

func (l lane) around(h http.Handler) http.Handler {
	var lastSize atomic.Int64
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case l <- struct{}{}:
		case <-r.Context().Done():
			return
		}
		held := &heldAnswer{ResponseWriter: w}
		held.body.Grow(int(lastSize.Load()) * 9 / 8)
		func() {
			defer func() { <-l }()
			h.ServeHTTP(held, r)
		}()
		lastSize.Store(int64(held.body.Len()))
		_, _ = held.body.WriteTo(w) // It fails only if the client has gone.
	})
}

type heldAnswer struct {
	http.ResponseWriter
	body bytes.Buffer
}

func (a *heldAnswer) Write(p []byte) (int, error) { return a.body.Write(p) }
