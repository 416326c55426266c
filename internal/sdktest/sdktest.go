// Package sdktest runs Lemma's real SDK for the tests of any package.
// Install it once with "npm ci" in this folder.
package sdktest

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// project is found before any test can leave its package's folder.
var project = func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}()

// Require returns the folder whose node_modules holds the SDK. Without Node or
// the SDK it skips the test, or fails it if TRAILCTL_REQUIRE_TOOLS is set.
func Require(t testing.TB) (dir string) {
	t.Helper()
	dir = filepath.Join(project, "internal", "sdktest")
	_, err := exec.LookPath("node")
	if err == nil {
		_, err = os.Stat(filepath.Join(dir, "node_modules", "@lemmaoracle", "sdk"))
	}
	if err != nil {
		lacking(t, `Node and "npm ci" in internal/sdktest`, err)
	}
	return dir
}

// Tool returns the path of another program that a test needs, or stops it as Require does.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		lacking(t, name, err)
	}
	return path
}

func lacking(t testing.TB, what string, err error) {
	t.Helper()
	if os.Getenv("TRAILCTL_REQUIRE_TOOLS") != "" {
		t.Fatalf("needs %s: %v", what, err)
	}
	t.Skipf("needs %s: %v", what, err)
}

// OpenAPI returns the path of Lemma's OpenAPI file. It calls Require.
func OpenAPI(t testing.TB) string {
	t.Helper()
	return filepath.Join(Require(t), "node_modules", "@lemmaoracle", "spec", "openapi.lemma.v2.json")
}

// Run runs script, the text of an ES module that may import "@lemmaoracle/sdk",
// and returns its standard output. The script finds args from process.argv[1]
// on. Run calls Require, and fails the test if the script fails.
func Run(t testing.TB, script string, stdin []byte, args ...string) []byte {
	t.Helper()
	dir := Require(t)
	node := exec.CommandContext(t.Context(), "node", append([]string{"--input-type=module", "--eval", script, "--"}, args...)...)
	var stderr bytes.Buffer
	node.Dir, node.Stdin, node.Stderr = dir, bytes.NewReader(stdin), &stderr
	stdout, err := node.Output()
	if err != nil {
		t.Fatalf("node: %v\n%s", err, &stderr)
	}
	return stdout
}
