//go:build unix

package recorder

import (
	"bufio"
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"
)

func TestBytesPassUnchanged(t *testing.T) {
	t.Parallel()
	input := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(input)
	copy(input, `{"jsonrpc":"2.0","id":1,"method":"ping"}`) // or the recorder would add a warning
	recorder := exec.Command("recorder", filepath.Join(t.TempDir(), "log"), "sh", "-c", "cat; printf 'a\\0b' >&2; exit 42")
	var stderr bytes.Buffer
	recorder.Stdin, recorder.Stderr = bytes.NewReader(input), &stderr
	output, _ := recorder.Output()
	if !bytes.Equal(output, input) || stderr.String() != "a\x00b" || recorder.ProcessState.ExitCode() != 42 {
		t.Errorf("%d bytes out, stderr %q, %s", len(output), &stderr, recorder.ProcessState)
	}
}

func TestSignalsPassThrough(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		signal     syscall.Signal
		trap, want string
	}{
		{syscall.SIGTERM, "", "signal: terminated"},
		{syscall.SIGTERM, "trap 'exit 5' TERM", "exit status 5"},
		{syscall.SIGUSR1, "trap 'exit 6' USR1", "exit status 6"},
	} {
		log := filepath.Join(t.TempDir(), "log")
		recorder := exec.Command("recorder", log, "sh", "-c", c.trap+"\nread call; echo ready; while :; do sleep 0.05; done")
		stdin, _ := recorder.StdinPipe()
		stdout, _ := recorder.StdoutPipe()
		must(t, recorder.Start())
		_, _ = io.WriteString(stdin, request("1", "{}")+"\n")
		_, _ = bufio.NewReader(stdout).ReadString('\n')
		must(t, recorder.Process.Signal(c.signal))
		_ = recorder.Wait()
		if lines := linesOf(log); recorder.ProcessState.String() != c.want || len(lines) != 1 || !strings.Contains(lines[0], c.want) {
			t.Errorf("%s: %s, with the log %q; want %s", c.signal, recorder.ProcessState, lines, c.want)
		}
	}
}

func TestProcessLeftBehindDoesNotHoldTheExit(t *testing.T) {
	t.Parallel()
	// cat keeps the server's output open until the recorder closes its input.
	recorder := exec.Command("recorder", filepath.Join(t.TempDir(), "log"), "sh", "-c", "exec 3<&0; cat <&3 & exit 0")
	_, _ = recorder.StdinPipe()
	must(t, recorder.Run())
}

// withStderr returns a recorder and the file that gets its warnings.
func withStderr(t *testing.T, command ...string) (*exec.Cmd, func() string) {
	stderr, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	must(t, err)
	t.Cleanup(func() { stderr.Close() })
	recorder := exec.Command(command[0], command[1:]...)
	recorder.Stderr = stderr
	return recorder, func() string { return strings.Join(linesOf(stderr.Name()), "") }
}

func TestDroppedRecordsAreCountedOnceTheLogIsBack(t *testing.T) {
	t.Parallel()
	log := filepath.Join(t.TempDir(), "log")
	must(t, os.Mkdir(log, 0o700))
	recorder, stderr := withStderr(t, "recorder", log, "sdkserver")
	session := connect(t, recorder)
	for range 3 {
		must(t, do(t.Context(), session, "lost"))
	}
	eventually(t, "the warning", func() bool { return strings.Contains(stderr(), "dropped so far: 3") })
	must(t, os.Remove(log))
	eventually(t, "the count in the log", func() bool { return len(linesOf(log)) == 1 })
	must(t, do(t.Context(), session, "kept"))
	must(t, session.Close())
	lines := linesOf(log)
	if len(lines) != 2 || gjson.Get(lines[0], "recorderDropped").Int() != 3 || gjson.Get(lines[1], "args.text").Str != "kept" {
		t.Errorf("the log has %q", lines)
	}
}

func TestStalledLogHoldsUpNoCall(t *testing.T) {
	t.Parallel()
	log := filepath.Join(t.TempDir(), "log")
	must(t, syscall.Mkfifo(log, 0o600)) // nobody reads it
	recorder, stderr := withStderr(t, "recorder", log, "sdkserver")
	session := connect(t, recorder)
	for range 50 {
		must(t, do(t.Context(), session, "lost"))
	}
	must(t, session.Close())
	if !strings.Contains(stderr(), "dropped so far: 50") {
		t.Errorf("stderr has %q", stderr())
	}
}

func TestFullQueueShedsContentAndThenCalls(t *testing.T) {
	q, text := &queue{}, make([]byte, 1<<20)
	add := func(text []byte) {
		c := &call{request: message{text: text}}
		q.begin(c)
		q.end(c, ending{})
	}
	for range 130 {
		add(text)
	}
	if len(q.entries) != 130 || q.entries[0].call.request.text == nil || q.entries[129].call.request.digest == nil {
		t.Fatalf("%d large calls queued in %d bytes", len(q.entries), q.weight)
	}
	for range 10000 {
		add(text[:largeMessage])
	}
	if q.weight > maxQueued || q.dropped == 0 || len(q.entries)+int(q.dropped) != 10130 {
		t.Errorf("%d queued in %d bytes, %d dropped", len(q.entries), q.weight, q.dropped)
	}
}

func TestShortWriteIsCountedAndTheNextLineIsFresh(t *testing.T) {
	t.Parallel()
	log := filepath.Join(t.TempDir(), "log")
	limited, stderr := withStderr(t, "sh", "-c", `ulimit -f 4; exec recorder "$0" sdkserver`, log)
	for _, recorder := range []*exec.Cmd{limited, exec.Command("recorder", log, "sdkserver")} {
		session := connect(t, recorder)
		must(t, do(t.Context(), session, strings.Repeat("x", 5000)))
		must(t, session.Close())
	}
	if lines := linesOf(log); len(lines) != 2 || isJSON(lines[0]) || !isJSON(lines[1]) || !strings.Contains(stderr(), "dropped so far: 1") {
		t.Errorf("the log has %.80q, and stderr %q", lines, stderr())
	}
}

func TestLogIsPrivateAndFollowsRotation(t *testing.T) {
	f := logFile{path: filepath.Join(t.TempDir(), "log")}
	defer f.close()
	must(t, os.WriteFile(f.path, nil, 0o600))
	must(t, os.Chmod(f.path, 0o644))
	for _, text := range []string{"one\n", "two\n"} {
		_, err := f.append([]byte(text))
		must(t, err)
		if info, _ := os.Stat(f.path); info.Mode().Perm() != 0o600 || linesOf(f.path)[0] != text {
			t.Errorf("mode %s, content %q", info.Mode(), linesOf(f.path))
		}
		must(t, os.Rename(f.path, f.path+".1"))
	}
}
