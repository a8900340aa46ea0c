package httpapi

import (
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/gputl/gputl/internal/dev/testkit"
)

// pipes is a listener in memory, on which a write lasts until it is read.
type pipes struct {
	net.Listener
	arrivals chan net.Conn
}

type pipeFrom struct {
	net.Conn
	host byte
}

func (c pipeFrom) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, c.host)} }

func (p pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p.arrivals; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error {
	close(p.arrivals)
	return nil
}

func (p pipes) send(host byte, text string) net.Conn {
	client, server := net.Pipe()
	p.arrivals <- pipeFrom{server, host}
	if text != "" {
		Must(io.WriteString(client, text))
	}
	synctest.Wait()
	return client
}

func isClosed(conn net.Conn) bool { return conn.SetDeadline(time.Time{}) != nil }

func TestSlowAndManyClients(t *testing.T) {
	const get = "GET / HTTP/1.1\r\nHost: x\r\n\r\n"
	for name, c := range map[string]struct {
		sends string
		lasts time.Duration
	}{
		"silent":           {"", headerTimeout},
		"half a header":    {"GET / HT", headerTimeout + answerTimeout},
		"half a body":      {"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{", answerTimeout},
		"it does not read": {get, answerTimeout},
	} {
		synctest.Test(t, func(t *testing.T) {
			l := pipes{arrivals: make(chan net.Conn)}
			server := limitedServer(make(lane, maxAtWork).around(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { Must(w.Write(make([]byte, 1<<14))) })))
			go func() { _ = server.Serve(l) }()
			defer func() { _ = server.Close() }()

			prometheus := l.send(1, "")
			var crowd []net.Conn
			for range 2 * maxClients {
				crowd = append(crowd, l.send(2, c.sends))
			}
			open := func() (n int) {
				synctest.Wait()
				for _, conn := range crowd {
					if !isClosed(conn) {
						n++
					}
				}
				return n
			}
			Equal(t, name+": connections", open(), maxClients-1)
			Must(io.WriteString(prometheus, get))
			for _, conn := range []net.Conn{prometheus, l.send(2, get)} {
				status := make([]byte, 12)
				Must(io.ReadFull(conn, status))
				Equal(t, name+": a scrape", string(status), "HTTP/1.1 200")
			}
			time.Sleep(c.lasts + time.Second)
			Equal(t, name+": connections after the time-out", open(), 0)
		})
	}
}
