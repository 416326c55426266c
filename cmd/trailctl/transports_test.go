package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"trailctl/internal/sdktest"
)

func (l *lab) cri(events []string) (lines []string) {
	for i, event := range events {
		lines = append(lines, stamp(l.at(i))+" stdout P "+event[:50], stamp(l.at(i))+" stdout F "+event[50:])
	}
	return lines
}

func TestOneTrailByEveryRoute(t *testing.T) {
	l := newLab(t)
	bare := l.calls(0, 4)
	l.backfill(reversed(l.splunk(l.cri(bare))))
	for _, log := range [][]string{bare, l.cri(bare)} {
		l.reconcile(0, nil, log)
		l.expect(0, nil, "reconcile", "--vault", "vault", "--trail", l.trail, l.inParquet(log))
		l.says(l.backfill(log).stderr, "0 new, 4 already")
	}
	edited := l.cri(bare)
	edited[3] = swap(t, edited[3], `"eu"`, `"us"`)
	l.reconcile(1, []string{"modified tool-1 eventHash"}, edited)
}

func TestAFurtherPieceIsAChange(t *testing.T) {
	l := newLab(t)
	log := []string{l.call(0), "policy reloaded", l.call(2)}
	l.backfill(log, "--drop", "shipper")
	longer := []string{log[0], stamp(l.at(0)) + " stdout P policy reloaded", stamp(l.at(0)) + " stdout F  by nobody", log[2]}
	l.reconcile(1, []string{"modified eventHash"}, longer)
}

func TestRawFilesOfTwoHosts(t *testing.T) {
	l := newLab(t)
	log := l.calls(0, 3)
	for _, host := range []string{"east", "west"} {
		l.says(l.backfill(log, "--set", "host="+host).stderr, "3 new")
	}
	l.reconcile(0, nil, log, "--set", "host=east", "--host", "east")
	l.reconcile(1, each("missing", 0, 3), log, "--set", "host=west")
	l.reconcile(0, nil, append(log, log...)) // no host is carried on
}

func TestDroppedFields(t *testing.T) {
	l := newLab(t)
	bare, shipped := l.calls(0, 4), l.calls(0, 4)
	for i := range shipped {
		shipped[i] = swap(t, shipped[i], "{", fmt.Sprintf(`{"shipper":%d,`, i))
	}
	l.registry.SetTime(l.at(10))
	l.backfill(shipped[:2])
	l.registry.SetTime(time.Time{})
	l.says(l.backfill(shipped, "--drop", "shipper").stderr, "2 new, 2 already")
	log := append(shipped[:2:2], bare[2:]...)
	l.says(l.must(0, "reconcile", "--vault", "vault", "--trail", l.trail, "--registry", l.registry.URL, "--drop", "shipper", l.write("log", log)).stdout, "shipper")

	// An intruder's run could have brought it, to hide a field that they add.
	l.reconcile(3, nil, log)
	hidden := []string{shipped[0], swap(t, shipped[1], `"shipper":1`, `"shipper":"evil"`)}
	l.reconcile(1, []string{"modified tool-1 eventHash"}, hidden, "--trust-before", stamp(l.at(100)), "--until", stamp(l.at(2)))
}

func TestWhatRsyslogAndLogrotateWrite(t *testing.T) {
	rsyslogd, logrotate := sdktest.Tool(t, "rsyslogd"), sdktest.Tool(t, "logrotate")
	l := newLab(t)
	config := []string{fmt.Sprintf(`module(load="imuxsock" SysSock.Use="off") input(type="imuxsock" Socket=%q)`, l.path("socket"))}
	formats := []string{"FileFormat", "TraditionalFileFormat", "SyslogProtocol23Format"}
	for _, format := range formats {
		config = append(config, fmt.Sprintf(`:programname, isequal, "mcp" action(type="omfile" file=%q template="RSYSLOG_%s")`, l.path(format), format))
	}
	daemon := exec.Command(rsyslogd, "-n", "-iNONE", "-f", l.path(l.write("rsyslog.conf", config)))
	l.check(daemon.Start())
	defer func() { _, _ = daemon.Process.Kill(), daemon.Wait() }()
	await := func(name string, lines int) {
		for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(10 * time.Millisecond) {
			text, _ := os.ReadFile(l.path(name))
			if _, err := os.Stat(l.path(name)); err == nil && strings.Count(string(text), "\n") == lines {
				return
			} else if time.Now().After(deadline) {
				t.Fatalf("%s has not come to %d lines: %q", name, lines, text)
			}
		}
	}
	await("socket", 0)
	socket, err := net.Dial("unixgram", l.path("socket"))
	l.check(err)
	defer socket.Close()

	// The application's own file is not opened for appending, so copytruncate leaves a hole in it.
	own, err := os.Create(l.path("own"))
	l.check(err)
	defer own.Close()
	log := func(events []string) {
		for _, event := range events {
			_, err := fmt.Fprintf(socket, "<14>mcp[42]: %s", event)
			l.check(err)
			_, err = fmt.Fprintln(own, event)
			l.check(err)
		}
		for _, format := range formats {
			await(format, len(events))
		}
	}
	log(l.calls(0, 3))
	rules := []string{"compress", "copytruncate", "rotate 1", l.path("own")}
	for _, format := range formats {
		rules = append(rules, l.path(format))
	}
	if output, err := exec.Command(logrotate, "--force", "--state", l.path("state"), l.path(l.write("logrotate.conf", append(rules, "{", "}")))).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	log(l.calls(3, 6))
	l.says(l.read("own"), "\x00")

	l.says(l.must(0, "backfill", "--vault", "vault", "--checkpoint-only", formats[0]+".1.gz", formats[0]).stderr, "6 new")
	for _, name := range append(formats, "own") {
		l.expect(0, each("intact", 0, 6), "reconcile", "--vault", "vault", "--trail", l.trail, "--all", name+".1.gz", name)
	}
}
