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
	badCounters := WriteFile(t.TempDir(), "bad.csv", "\nDCGM_FI_DEV_GPU_TEMP")
	for want, args := range map[string][]string{
		"address already in use; set --web.listen-address": {
			"--source=sim", "--web.listen-address=" + taken.Addr().String(),
		},
		empty + ": the report is empty":        {"--source=smi", "--smi.report=" + empty},
		"--smi.report needs --source=smi":      {"--smi.report=" + empty},
		"--sim.gpus: cannot simulate":          {"--source=sim", "--sim.gpus=V100"},
		"--sim.gpus needs --source=sim":        {"--sim.gpus=T4"},
		"the count comes last":                 {"--source=sim", "--sim.gpus=H100:2+mig"},
		"--no-NAME":                            {"--collector.pcie=false"},
		"--web.config.file":                    {"--source=sim", "--web.config.file=" + empty + ".missing"},
		"systemd passed no socket":             {"--source=sim", "--web.systemd-socket"},
		"bad.csv: line 2":                      {"--source=sim", "--dcgm.counters=" + badCounters},
		"unknown long flag '--collector.powr'": {"--collector.powr"},
	} {
		p := Start(t, command(t, args...))
		NotEqual(t, fmt.Sprint("exit status with ", args), p.Wait(t), 0)
		Contains(t, fmt.Sprint("output with ", args), p.Log(), want)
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
		Equal(t, "error in decoding "+line, json.Unmarshal([]byte(line), new(any)), nil)
	}
}

func TestFlagsAsVariables(t *testing.T) {
	for name, value := range map[string]string{
		"SOURCE": "sim", "COLLECTOR_POWER": "false", "API_LISTEN_ADDRESS": "", "VERSION": "1.2.3", "LOG_LEVEL": "warn",
	} {
		t.Setenv("GPUTLD_"+name, value)
	}
	app, f := newApp()
	Must(app.Parse([]string{"--log.level=debug"}))
	Equal(t, "source", f.Source, "sim")
	Equal(t, "the power group", *f.Groups["power"], false)
	Equal(t, "API address", f.APIAddress, "")
	Equal(t, "log level", f.log.Level, "debug")
}

func TestTLSAndBasicAuthHoldOnBothPorts(t *testing.T) {
	// httptest has a certificate for loopback, and a client that trusts it.
	donor := httptest.NewTLSServer(nil)
	defer donor.Close()
	dir := t.TempDir()
	writePEM := func(name, kind string, content []byte) {
		WriteFile(dir, name, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content})))
	}
	certificate := donor.TLS.Certificates[0]
	writePEM("cert.pem", "CERTIFICATE", certificate.Certificate[0])
	writePEM("key.pem", "PRIVATE KEY", Must(x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)))
	hash := Must(bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost))
	config := fmt.Sprintf("tls_server_config: {cert_file: cert.pem, key_file: key.pem}\n"+
		"basic_auth_users: {ops: %q}", hash)
	d := start(t, "--source=sim", "--web.config.file="+WriteFile(dir, "web.yml", config))
	for _, address := range []string{d.Web, d.API} {
		for credentials, want := range map[string]int{"": 401, "ops:wrong@": 401, "ops:secret@": 200} {
			request := Must(http.NewRequest(http.MethodGet, "https://"+credentials+address+"/metrics", nil))
			status, _ := Do(t, donor.Client(), request)
			Equal(t, credentials+address, status, want)
		}
	}

	ca := "--tls.ca-file=" + filepath.Join(dir, "cert.pem")
	password := "--password-file=" + WriteFile(dir, "password", "\ufeffsecret\r\n")
	for want, args := range map[string][]string{
		"healthy":                     {"--server", d.API, ca, "--user=ops", password},
		"healthy: simulated":          {"--server=https://ops:secret@" + d.Web, "--tls.insecure-skip-verify"},
		"right user name":             {"--server", d.API, ca, "--user=ops"},
		"name its CA with":            {"--server=https://" + d.API},
		"unless the URL has https://": {"--server", d.API},
	} {
		Contains(t, fmt.Sprint("output with ", args), gputl(t, append(args, "check")...), want)
	}
}
