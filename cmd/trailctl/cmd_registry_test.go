//go:build linux

package main

import (
	"bufio"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"io"
	"math/big"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"trailctl/commit"
	"trailctl/internal/lemma"
	"trailctl/internal/registry"
	"trailctl/internal/registry/registrytest"
	"trailctl/seal"
)

// inFolder returns a trailctl command whose whole environment is the API key and env.
func inFolder(dir, args string, env ...string) *exec.Cmd {
	command := exec.Command("trailctl", strings.Fields(args)...)
	command.Dir, command.Env = dir, append(env, "LEMMA_API_KEY="+registrytest.APIKey)
	return command
}

func startServe(t *testing.T, dir, flags string) (server *exec.Cmd, url string) {
	t.Helper()
	server = inFolder(dir, "registry serve --db registry.db --listen 127.0.0.1:0 "+flags)
	stdout, _ := server.StdoutPipe()
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })
	url, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		t.Fatal("serve printed no URL:", err)
	}
	return server, strings.TrimSpace(url)
}

func TestServeKeepsEveryAcknowledgedWriteThroughKills(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	var acknowledged sync.Map
	for round := range 25 {
		server, url := startServe(t, dir, "")
		client, _ := lemma.NewClient(url, registrytest.APIKey)
		underWay := make(chan struct{})
		started := sync.OnceFunc(func() { close(underWay) })
		var writers sync.WaitGroup
		for writer := range 4 {
			writers.Go(func() {
				defer started()
				for n := 0; ; n++ {
					docHash := seal.HashDocument([]byte{byte(round), byte(writer), byte(n), byte(n >> 8)})
					d := lemma.Document{DocHash: docHash, CID: "c", Root: commit.Hash(docHash), Issuer: "i", Subject: "s"}
					if client.Register(t.Context(), d) != nil {
						return
					}
					acknowledged.Store(docHash, true)
					started()
				}
			})
		}
		<-underWay
		time.Sleep(rand.N(10 * time.Millisecond))
		_, _ = server.Process.Kill(), server.Wait()
		writers.Wait()
	}
	file, err := registry.Open(filepath.Join(dir, "registry.db"), registry.Options{})
	if err != nil {
		t.Fatal(err)
	}
	n := 0
	for key := range acknowledged.Range {
		if entry, err := file.Lookup(t.Context(), key.(seal.DocHash)); err != nil || entry.Root != commit.Hash(entry.DocHash) {
			t.Fatalf("%s: %+v, %v", key, entry, err)
		}
		n++
	}
	if n < 25 {
		t.Errorf("only %d writes were acknowledged", n)
	}
}

// writeCertificate makes a certificate that is its own CA.
func writeCertificate(t *testing.T, dir string, ip net.IP) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{ip}}
	certificate, err := x509.CreateCertificate(nil, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	key, _ := x509.MarshalPKCS8PrivateKey(private)
	for name, block := range map[string]*pem.Block{"cert.pem": {Type: "CERTIFICATE", Bytes: certificate}, "key.pem": {Type: "PRIVATE KEY", Bytes: key}} {
		if err := os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(block), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

// startTunnel runs a proxy that joins every CONNECT to one address, and counts the requests that it gets.
func startTunnel(t *testing.T, address string, requests *atomic.Int64) string {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1); r.Method != http.MethodConnect || r.Header.Get(lemma.KeyHeader) != "" {
			t.Errorf("the proxy could read a request: %s %s", r.Method, r.URL)
			return
		}
		server, err := net.Dial("tcp", address)
		if err != nil {
			return
		}
		defer server.Close()
		client, _, _ := http.NewResponseController(w).Hijack()
		defer client.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(client, server) }()
		_, _ = io.Copy(server, client)
	}))
	t.Cleanup(proxy.Close)
	return proxy.URL
}

func TestRegisterThroughAProxyWithAPrivateCA(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	writeCertificate(t, dir, net.IPv4zero)
	server, url := startServe(t, dir, "--tls-cert cert.pem --tls-key key.pem")
	var proxied atomic.Int64
	proxy := startTunnel(t, strings.TrimPrefix(url, "https://"), &proxied)
	// Go sends no loopback address through a proxy. This one still means our own server.
	url = strings.Replace(url, "127.0.0.1", "0.0.0.0", 1)
	expect := func(code int, said, args string, env ...string) {
		t.Helper()
		command := inFolder(dir, args, append(env, "HTTPS_PROXY="+proxy, "HTTP_PROXY="+proxy)...)
		command.Stdin = strings.NewReader(`{"ts":"2026-08-26T04:12:07Z","server":"files","tool":"read","outcome":"ok"}` + "\n")
		output, _ := command.CombinedOutput()
		if command.ProcessState.ExitCode() != code || !strings.Contains(string(output), said) || strings.Contains(string(output), registrytest.APIKey) {
			t.Fatalf("trailctl %s: %s, want code %d and %q:\n%s", args, command.ProcessState, code, said, output)
		}
	}
	expect(3, "SSL_CERT_FILE", "backfill --vault vault --init --registry "+url+" -")
	expect(0, "Sending 2 documents", "register --vault vault", "SSL_CERT_FILE=cert.pem")
	before := proxied.Load()
	expect(0, "Registered 0", "register --vault vault", "SSL_CERT_FILE=cert.pem", "NO_PROXY=0.0.0.0")
	expect(2, "only to loopback", "init --vault plain --registry "+strings.Replace(url, "https", "http", 1))
	if before == 0 || proxied.Load() != before {
		t.Errorf("the proxy got %d requests, and then %d", before, proxied.Load())
	}
	if _, err := server.Process.Signal(syscall.SIGTERM), server.Wait(); err != nil {
		t.Error("serve after SIGTERM:", err)
	}
}
