//go:build linux && cgo

package main

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"

	. "github.com/gputl/gputl/internal/dev/testkit"
)

func TestBadStarts(t *testing.T) {
	taken := Must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = taken.Close() })
	empty := WriteFile(t.TempDir(), "empty.txt", "")
	for want, args := range map[string][]string{
		"address already in use; set --web.listen-address": {"--source=sim", "--web.listen-address=" + taken.Addr().String()},
		empty + ": the report is empty":                    {"--source=smi", "--smi.report=" + empty},
		"--smi.report needs --source=smi":                  {"--smi.report=" + empty},
		"--sim.gpus: cannot simulate":                      {"--source=sim", "--sim.gpus=V100"},
		"--sim.gpus needs --source=sim":                    {"--sim.gpus=T4"},
		"the count comes last":                             {"--source=sim", "--sim.gpus=H100:2+mig"},
		"--no-NAME":                                        {"--collector.pcie=false"},
		"--web.config.file":                                {"--source=sim", "--web.config.file=" + empty + ".missing"},
		"systemd passed no socket":                         {"--source=sim", "--web.systemd-socket"},
		"bad.csv: line 2":                                  {"--source=sim", "--dcgm.counters=" + WriteFile(t.TempDir(), "bad.csv", "\nDCGM_FI_DEV_GPU_TEMP")},
		"unknown long flag '--collector.powr'":             {"--collector.powr"},
	} {
		p := Start(t, command(t, args...))
		if p.Wait(t) == 0 || !strings.Contains(p.Log(), want) {
			t.Errorf("%v: want a failure with %q", args, want)
		}
	}
}

func TestTakenAPIPortDoesNotStopTheDaemon(t *testing.T) {
	taken := Must(net.Listen("tcp", "127.0.0.1:0"))
	defer func() { _ = taken.Close() }()
	p := Start(t, command(t, "--source=sim", "--log.format=json", "--api.listen-address="+taken.Addr().String()))
	Eventually(t, "both listeners were tried", func() bool {
		return strings.Contains(p.Log(), "set --api.listen-address") && strings.Contains(p.Log(), "Listening on")
	})
	Equal(t, "exit status", p.Stop(t), 0)
	for line := range strings.Lines(p.Log()) {
		Equal(t, "valid JSON: "+line, json.Valid([]byte(line)), true)
	}
}

func TestFlagsAsVariables(t *testing.T) {
	for name, value := range map[string]string{"SOURCE": "sim", "COLLECTOR_POWER": "false", "API_LISTEN_ADDRESS": "", "VERSION": "1.2.3", "LOG_LEVEL": "warn"} {
		t.Setenv("GPUTLD_"+name, value)
	}
	app, f := newApp()
	Must(app.Parse([]string{"--log.level=debug"}))
	Equal(t, "flags", fmt.Sprint([]any{f.Source, *f.Groups["power"], f.APIAddress, f.log.Level}), "[sim false  debug]")
}

func TestTLSAndBasicAuthHoldOnBothPorts(t *testing.T) {
	// httptest has a certificate for loopback, and a client that trusts it.
	donor := httptest.NewTLSServer(nil)
	defer donor.Close()
	dir, certificate := t.TempDir(), donor.TLS.Certificates[0]
	WriteFile(dir, "cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]})))
	WriteFile(dir, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: Must(x509.MarshalPKCS8PrivateKey(certificate.PrivateKey))})))
	d := start(t, "--source=sim", "--web.config.file="+WriteFile(dir, "web.yml", fmt.Sprintf(
		"tls_server_config: {cert_file: cert.pem, key_file: key.pem}\nbasic_auth_users: {ops: %q}", Must(bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost)))))
	for _, address := range []string{d.Web, d.API} {
		for credentials, want := range map[string]int{"": 401, "ops:wrong@": 401, "ops:secret@": 200} {
			status, _ := Do(t, donor.Client(), Must(http.NewRequest(http.MethodGet, "https://"+credentials+address+"/metrics", nil)))
			Equal(t, credentials+address, status, want)
		}
	}

	ca, password := "--tls.ca-file="+filepath.Join(dir, "cert.pem"), "--password-file="+WriteFile(dir, "password", "\ufeffsecret\r\n")
	for want, args := range map[string][]string{
		"healthy":                     {"--server", d.API, ca, "--user=ops", password},
		"healthy: simulated":          {"--server=https://ops:secret@" + d.Web, "--tls.insecure-skip-verify"},
		"right user name":             {"--server", d.API, ca, "--user=ops"},
		"name its CA with":            {"--server=https://" + d.API},
		"unless the URL has https://": {"--server", d.API},
	} {
		if out := gputl(t, append(args, "check")...); !strings.Contains(out, want) {
			t.Errorf("%v: got %q, want %q", args, out, want)
		}
	}
}
