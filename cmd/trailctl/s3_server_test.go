package main

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"trailctl/internal/sdktest"
)

const s3Bucket, s3Secret = "evidence", "not-a-secret"

// startS3 runs SeaweedFS on loopback until the test and its subtests end, and returns its address. It makes the test parallel.
func startS3(t *testing.T) string {
	weed, dir := sdktest.Tool(t, "weed"), t.TempDir()
	config := filepath.Join(dir, "s3.json")
	if err := os.WriteFile(config, []byte(s3Config), 0o600); err != nil {
		t.Fatal(err)
	}
	args := []string{
		"server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.raftHashicorp",
		"-master.volumeSizeLimitMB=64", "-volume.max=16", "-volume.minFreeSpace=0", "-s3", "-s3.port.iceberg=0", "-s3.config=" + config,
		"-filer.localSocket=" + filepath.Join(dir, "f"), "-s3.localSocket=" + filepath.Join(dir, "s"),
	}
	var address string
	var held []net.Listener // until all are drawn, so that they differ
	for _, flag := range []string{"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc", "s3.port"} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		held, address = append(held, listener), listener.Addr().String()
		port := listener.Addr().(*net.TCPAddr).Port
		args = append(args, fmt.Sprintf("-%s=%d", flag, port))
		if part, isRPC := strings.CutSuffix(flag, ".port.grpc"); isRPC { // no flag moves these sockets
			t.Cleanup(func() { _ = os.Remove(fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%d.sock", part, port)) })
		}
	}
	for _, listener := range held {
		listener.Close()
	}
	var log bytes.Buffer
	server := exec.Command(weed, args...)
	server.Dir, server.Stderr, server.Env = dir, &log, []string{"HOME=" + dir, "TMPDIR=" + dir, "AWS_EC2_METADATA_DISABLED=true"}
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	stop := sync.OnceFunc(func() { _, _ = server.Process.Kill(), server.Wait() })
	t.Cleanup(stop)
	t.Parallel() // only now, as a new server holds up writes for 15 s, in which other tests can run
	client := s3Client(t, address)
	for deadline := time.Now().Add(90 * time.Second); ; time.Sleep(100 * time.Millisecond) {
		_ = client.MakeBucket(t.Context(), s3Bucket, minio.MakeBucketOptions{})
		_, err := client.PutObject(t.Context(), s3Bucket, "first", strings.NewReader("x"), 1, minio.PutObjectOptions{})
		if err == nil { // the first write can slip in before that wait
			_, err = client.PutObject(t.Context(), s3Bucket, "second", strings.NewReader("x"), 1, minio.PutObjectOptions{})
		}
		if err == nil {
			return address
		} else if time.Now().After(deadline) {
			stop()
			t.Fatalf("weed did not start: %v\n%s", err, &log)
		}
	}
}

// s3Config has an administrator, who stands for the intruder too, and two users.
// They may list, which SeaweedFS does not grant by the policy's s3:ListBucketVersions.
const s3Config = `{"identities":[
	{"name":"admin","credentials":[{"accessKey":"admin","secretKey":"` + s3Secret + `"}],"actions":["Admin","Read","Write","List"]},
	{"name":"writer","credentials":[{"accessKey":"writer","secretKey":"` + s3Secret + `"}],"actions":["List"]},
	{"name":"reader","credentials":[{"accessKey":"reader","secretKey":"` + s3Secret + `"}],"actions":["List"]}]}`

// manualPolicy gives the writer and the reader the statements that the manual does.
func manualPolicy(t *testing.T) string {
	blocks := regexp.MustCompile("(?s)```json\n(.*?)```").FindAllString(pages(t)[project+"/docs/replicas.md"], -1)
	var statements []string
	for i, user := range []string{"writer", "reader"} {
		for _, found := range regexp.MustCompile(`\{("Effect".*)\}`).FindAllStringSubmatch(blocks[i], -1) {
			statements = append(statements, fmt.Sprintf(`{"Principal":"arn:aws:iam::000000000000:user/%s",%s}`, user, found[1]))
		}
	}
	return `{"Version":"2012-10-17","Statement":[` + strings.Join(statements, ",") + `]}`
}

func s3Client(t *testing.T, address string) *minio.Client {
	client, err := minio.New(address, &minio.Options{Creds: credentials.NewStaticV4("admin", s3Secret, ""), Region: "us-east-1", MaxRetries: 1})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

// An s3Lab is a lab with a prefix of its own, which the binary reaches through a proxy that counts and can fail.
type s3Lab struct {
	*lab
	client          *minio.Client
	prefix, replica string

	down     atomic.Bool
	mu       sync.Mutex
	requests []string
}

func newS3Lab(t *testing.T, address string) *s3Lab {
	l := &s3Lab{lab: newLab(t), client: s3Client(t, address), prefix: "mcp/" + rand.Text() + "/"}
	l.replica = "s3://" + s3Bucket + "/" + strings.TrimSuffix(l.prefix, "/")
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		l.mu.Lock()
		l.requests = append(l.requests, r.Method+" "+r.URL.Path)
		l.mu.Unlock()
		if l.down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			forward.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(proxy.Close)
	l.env = []string{
		"AWS_ENDPOINT_URL=" + proxy.URL, "AWS_ENDPOINT_URL_S3=", "AWS_REGION=us-east-1", "AWS_CONFIG_FILE=" + l.path("none"),
		"AWS_SECRET_ACCESS_KEY=" + s3Secret, "AWS_SESSION_TOKEN=",
	}
	return l
}

// asked returns the requests that the binary makes while act runs.
func (l *s3Lab) asked(act func()) string {
	l.mu.Lock()
	before := len(l.requests)
	l.mu.Unlock()
	act()
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(l.requests[before:], "\n")
}

// versions returns those of the keys that have some text, without delete markers.
func (l *s3Lab) versions(text string) (found []minio.ObjectInfo) {
	for info := range l.client.ListObjectsIter(l.Context(), s3Bucket, minio.ListObjectsOptions{Prefix: l.prefix, Recursive: true, WithVersions: true}) {
		if l.check(info.Err); !info.IsDeleteMarker && strings.Contains(info.Key, text) {
			found = append(found, info)
		}
	}
	return found
}

func (l *s3Lab) get(info minio.ObjectInfo) []byte {
	object, err := l.client.GetObject(l.Context(), s3Bucket, info.Key, minio.GetObjectOptions{VersionID: info.VersionID})
	l.check(err)
	defer object.Close()
	data, err := io.ReadAll(object)
	l.check(err)
	return data
}

func (l *s3Lab) put(key string, data []byte) {
	_, err := l.client.PutObject(l.Context(), s3Bucket, key, bytes.NewReader(data), int64(len(data)), minio.PutObjectOptions{SendContentMd5: true})
	l.check(err)
}
