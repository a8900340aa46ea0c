package httpapi

import (
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	// maxConnections applies to each listener, so that a flood on one does not keep an operator from another.
	maxConnections = 256
	maxHeaderBytes = 64 << 10

	headerTimeout   = 10 * time.Second
	requestTimeout  = 30 * time.Second
	responseTimeout = time.Minute
	idleTimeout     = 5 * time.Minute
)

// newHTTPServer returns the server for one listener, with limits on its clients' number and time.
func newHTTPServer(handler http.Handler) *http.Server {
	limit := &connectionLimit{open: map[net.Conn]connection{}, countByHost: map[string]int{}}
	return &http.Server{
		Handler:           handler,
		ConnState:         limit.track,
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       requestTimeout,
		WriteTimeout:      responseTimeout,
		IdleTimeout:       idleTimeout,
	}
}

// A connectionLimit caps the connections of one listener. At the cap it closes an old connection to admit the new one.
// netutil.LimitListener makes the new one wait instead, which lets idle clients keep Prometheus out:
// TestConnectionLimitBesideLimitListener compares the two.
type connectionLimit struct {
	mu          sync.Mutex
	open        map[net.Conn]connection
	countByHost map[string]int
	// clock counts changes of state. It puts them in order without reading the time.
	clock uint64
}

type connection struct {
	host string
	// lastActive is the value of the clock when the connection last changed its state.
	lastActive uint64
}

// track is the server's ConnState hook.
func (l *connectionLimit) track(conn net.Conn, state http.ConnState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.clock++
	if state == http.StateNew {
		l.add(conn)
		return
	}
	known, isOpen := l.open[conn]
	if !isOpen {
		return // It was evicted.
	}
	if state == http.StateClosed || state == http.StateHijacked {
		l.remove(conn)
		return
	}
	known.lastActive = l.clock
	l.open[conn] = known
}

func (l *connectionLimit) add(conn net.Conn) {
	if len(l.open) >= maxConnections {
		l.evictOne()
	}
	host, _, _ := net.SplitHostPort(conn.RemoteAddr().String()) // All clients of a Unix socket count as the host "".
	l.open[conn] = connection{host: host, lastActive: l.clock}
	l.countByHost[host]++
}

func (l *connectionLimit) remove(conn net.Conn) {
	host := l.open[conn].host
	delete(l.open, conn)
	l.countByHost[host]--
	if l.countByHost[host] == 0 {
		delete(l.countByHost, host)
	}
}

// evictOne finds the host with the most connections, and closes its least recently active one.
func (l *connectionLimit) evictOne() {
	var victim net.Conn
	for conn, candidate := range l.open {
		if victim == nil || l.evictsBefore(candidate, l.open[victim]) {
			victim = conn
		}
	}
	l.remove(victim)
	// Closing a TLS connection would first write an alert, which blocks if the client does not read.
	if tlsConn, ok := victim.(interface{ NetConn() net.Conn }); ok {
		victim = tlsConn.NetConn()
	}
	_ = victim.Close()
}

func (l *connectionLimit) evictsBefore(a, b connection) bool {
	if l.countByHost[a.host] != l.countByHost[b.host] {
		return l.countByHost[a.host] > l.countByHost[b.host]
	}
	return a.lastActive < b.lastActive
}
