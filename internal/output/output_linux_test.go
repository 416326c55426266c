package output

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestNamedPipe(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, unix.Mkfifo("pipe", 0o600))
	received := make(chan []byte)
	go func() {
		data, _ := os.ReadFile("pipe")
		received <- data
	}()
	must(t, writeAll(open(t, Request{Paths: []string{"pipe"}, Format: "arrow"}), sampleTable))
	must(t, writeAll(open(t, Request{Paths: []string{"a.arrow"}}), sampleTable))
	if string(<-received) != read(t, "a.arrow") {
		t.Error("the pipe and the file differ")
	}
}

func TestStandardOutputByNameIsAppendedTo(t *testing.T) {
	t.Chdir(t.TempDir())
	file, err := os.Create("redirected")
	must(t, err)
	swap(t, &os.Stdout, file)
	fmt.Fprintln(file, "earlier")
	must(t, writeAll(open(t, Request{Paths: []string{fmt.Sprint("/dev/fd/", file.Fd())}, Format: "csv"}), nil))
	if got := read(t, "redirected"); !strings.HasPrefix(got, "earlier\nname,") {
		t.Errorf("got %q", got)
	}
}

func TestForceWritesThroughALink(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.WriteFile("real", nil, 0o600))
	must(t, os.Symlink("real", "link.csv"))
	must(t, writeAll(open(t, Request{Paths: []string{"link.csv"}, Force: true}), nil))
	if read(t, "real") == "" {
		t.Error("the link was replaced")
	}
}

// What has no name cannot be left behind by a kill.
func TestAnUnfinishedOutputHasNoName(t *testing.T) {
	t.Chdir(t.TempDir())
	probe, err := unix.Open(".", unix.O_TMPFILE|unix.O_WRONLY, 0o600)
	if err != nil {
		t.Skip("this file system has no unnamed files:", err)
	}
	must(t, unix.Close(probe))
	s := open(t, Request{Paths: []string{"a.csv"}})
	wantFolder(t)
	must(t, writeAll(s, sampleTable))
	wantFolder(t, "a.csv")
}

func TestFullDiskFailsEveryFormat(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, format := range tableFormats {
		s := open(t, Request{Paths: []string{"a.csv", "/dev/full"}, Format: string(format)})
		if err := writeAll(s, sampleTable); err == nil || !strings.Contains(err.Error(), "cannot write /dev/full: no space") {
			t.Errorf("%s: got %v", format, err)
		}
		s.Discard()
	}
	wantFolder(t)
}

func TestBinaryFormatOnATerminal(t *testing.T) {
	pty, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skip(err)
	}
	swap(t, &os.Stdout, pty)
	for _, format := range tableFormats {
		_, err := Open(Request{Formats: tableFormats, Format: string(format)})
		if refused := err != nil; refused != (format == Parquet || format == Arrow) {
			t.Errorf("%s: got %v", format, err)
		}
	}
}
