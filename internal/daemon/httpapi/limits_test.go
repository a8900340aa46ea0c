package httpapi

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"

	. "github.com/gputl/gputl/internal/dev/testkit"
)

// These load tests run on a fake clock, so a wait that they measure is exact, and takes no real time.

const getRequest = "GET / HTTP/1.1\r\nHost: x\r\n\r\n"

// The clients come from two hosts.
const (
	prometheusHost = 1
	floodingHost   = 2
)

// A pipeListener is a listener in memory. A write on its connections lasts until it is read.
type pipeListener struct {
	net.Listener
	backlog chan net.Conn
}

func newPipeListener() pipeListener {
	return pipeListener{backlog: make(chan net.Conn, 4*maxConnections)}
}

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l.backlog; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error {
	close(l.backlog)
	return nil
}

// dial connects from a host, sends a text, and waits until the server has done all that it can.
func (l pipeListener) dial(t *testing.T, host byte, text string) net.Conn {
	client, server := net.Pipe()
	t.Cleanup(func() { Check(client.Close()) })
	l.backlog <- pipeFromHost{Conn: server, host: host}
	if text != "" {
		go func() { _, _ = io.WriteString(client, text) }() // The server may close the connection first.
	}
	synctest.Wait()
	return client
}

type pipeFromHost struct {
	net.Conn
	host byte
}

func (c pipeFromHost) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, c.host)} }

func serve(t *testing.T, server *http.Server, listener net.Listener) {
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { Check(server.Close()) })
}

func readStatus(conn net.Conn) int {
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	Check(err)
	Check(response.Body.Close())
	return response.StatusCode
}

func countOpen(conns []net.Conn) int {
	synctest.Wait()
	count := 0
	for _, conn := range conns {
		// Setting a deadline fails once either end of a pipe is closed.
		if conn.SetDeadline(time.Time{}) == nil {
			count++
		}
	}
	return count
}

// longResponse does not fit in the server's write buffer, so sending it blocks until the client reads.
var longResponse = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
	_, _ = w.Write(make([]byte, 16<<10))
})

func TestSlowAndManyClients(t *testing.T) {
	for name, client := range map[string]struct {
		sends   string
		timeout time.Duration
	}{
		"silent":        {sends: "", timeout: headerTimeout},
		"half a header": {sends: "GET / HT", timeout: headerTimeout + responseTimeout},
		"half a body":   {sends: "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{", timeout: responseTimeout},
		"never reads":   {sends: getRequest, timeout: responseTimeout},
	} {
		synctest.Test(t, func(t *testing.T) {
			listener := newPipeListener()
			serve(t, newHTTPServer(make(semaphore, maxInFlight).limit(longResponse)), listener)

			oldest := listener.dial(t, prometheusHost, "")
			var flood []net.Conn
			for range 2 * maxConnections {
				flood = append(flood, listener.dial(t, floodingHost, client.sends))
			}
			Equal(t, name+": connections", countOpen(flood), maxConnections-1)

			Must(io.WriteString(oldest, getRequest))
			Equal(t, name+": a scrape on the oldest connection", readStatus(oldest), http.StatusOK)
			newest := listener.dial(t, floodingHost, getRequest)
			Equal(t, name+": a scrape from the flooding host", readStatus(newest), http.StatusOK)

			time.Sleep(client.timeout + time.Second)
			Equal(t, name+": connections after the time-out", countOpen(flood), 0)
		})
	}
}

// TestConnectionLimitBesideLimitListener measures how long a scrape waits once other clients hold every connection.
func TestConnectionLimitBesideLimitListener(t *testing.T) {
	waitOfScrape := func(othersSend string, useLibrary bool) time.Duration {
		var waited time.Duration
		synctest.Test(t, func(t *testing.T) {
			listener := newPipeListener()
			server := newHTTPServer(longResponse)
			if useLibrary {
				server.ConnState = nil
				serve(t, server, netutil.LimitListener(listener, maxConnections))
			} else {
				serve(t, server, listener)
			}
			for range maxConnections {
				conn := listener.dial(t, floodingHost, othersSend)
				go func() { _, _ = io.Copy(io.Discard, conn) }()
			}
			began := time.Now()
			Equal(t, "status", readStatus(listener.dial(t, prometheusHost, getRequest)), http.StatusOK)
			waited = time.Since(began)
		})
		return waited
	}

	Equal(t, "connectionLimit, behind silent clients", waitOfScrape("", false), 0)
	Equal(t, "LimitListener, behind silent clients", waitOfScrape("", true), headerTimeout)
	Equal(t, "connectionLimit, behind idle clients", waitOfScrape(getRequest, false), 0)
	Equal(t, "LimitListener, behind idle clients", waitOfScrape(getRequest, true), idleTimeout)
}

// TestSemaphoreBesideMaxRequestsInFlight counts the scrapes that fail while a few other clients do not read.
func TestSemaphoreBesideMaxRequestsInFlight(t *testing.T) {
	const scrapes = 10
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.NewGauge(prometheus.GaugeOpts{Name: "long", Help: strings.Repeat("x", 16<<10)}))
	failedScrapes := func(newHandler func() http.Handler) int {
		failed := 0
		synctest.Test(t, func(t *testing.T) {
			listener := newPipeListener()
			serve(t, newHTTPServer(newHandler()), listener)
			for range maxInFlight {
				listener.dial(t, floodingHost, getRequest)
			}
			began := time.Now()
			for range scrapes {
				if readStatus(listener.dial(t, prometheusHost, getRequest)) != http.StatusOK {
					failed++
				}
			}
			Equal(t, "time that the scrapes waited", time.Since(began), 0)
		})
		return failed
	}

	withSemaphore := func() http.Handler {
		return make(semaphore, maxInFlight).limit(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	}
	withLibrary := func() http.Handler {
		return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxInFlight})
	}
	Equal(t, "failures with the semaphore", failedScrapes(withSemaphore), 0)
	Equal(t, "failures with MaxRequestsInFlight", failedScrapes(withLibrary), scrapes)
}
