// Package recorder runs a stdio MCP server, passes its traffic through
// unchanged, and appends a line to a log for each tool call.
//
// Nothing on a call's path touches the log. A finished call goes onto a bounded
// queue, and what the queue or the file cannot take is dropped and counted.
package recorder

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"sync/atomic"
	"time"
)

// quietTime is how long the output of a dead server must be silent to count as
// ended. A process that the server left behind can hold the pipe open for ever.
const quietTime = 250 * time.Millisecond

// Options say what to run and how to log it.
type Options struct {
	Command []string
	Log     string
	Server  string
	Actor   string // may be empty

	// Warnf reports trouble with the log. It may block without delaying a call.
	Warnf func(format string, args ...any)
}

// Run connects the server to this process's standard streams and signals until
// it exits. An error means that the server could not be started.
func Run(ctx context.Context, o Options) (*os.ProcessState, error) {
	signals := make(chan os.Signal, 16)
	for _, s := range forwarded {
		if !signal.Ignored(s) { // as under nohup, which the server should inherit
			signal.Notify(signals, s)
		}
	}
	defer signal.Stop(signals)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	server, input, output, err := start(o.Command)
	if err != nil {
		return nil, fmt.Errorf("cannot start the server: %w; check the command after --", err)
	}

	log := openLog(o)
	calls := newSession(log.add)
	requests, responses := newPump(input, os.Stdin), newPump(os.Stdout, output)
	go func() {
		defer input.Close()
		requests.run(calls.fromClient)
	}()
	go func() {
		defer output.Close()
		responses.run(calls.fromServer)
	}()

	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = server.Wait() // ProcessState has the result
	}()
	for running := true; running; {
		select {
		case s := <-signals:
			forward(server.Process, s)
		case <-exited:
			running = false
		}
	}
	responses.drain(signals, !server.ProcessState.Exited())
	input.Close()
	log.close(calls.end(server.ProcessState.String()))
	return server.ProcessState, nil
}

func start(command []string) (server *exec.Cmd, input io.WriteCloser, output io.ReadCloser, err error) {
	server = exec.Command(command[0], command[1:]...)
	server.Stderr, server.SysProcAttr = os.Stderr, tiedToParent()
	// StdoutPipe would not do: Wait closes it, whatever is still unread.
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, nil, nil, err
	}
	defer writer.Close()
	server.Stdout = writer
	if input, err = server.StdinPipe(); err == nil {
		err = server.Start()
	}
	if err != nil {
		return nil, nil, nil, errors.Join(err, reader.Close())
	}
	return server, input, reader, nil
}

// A pump copies one direction of the traffic.
type pump struct {
	to    io.Writer
	from  io.Reader
	steps atomic.Int64 // odd while it waits to read
	done  chan struct{}
}

func newPump(to io.Writer, from io.Reader) *pump {
	return &pump{to: to, from: from, done: make(chan struct{})}
}

// run shows each message to see before passing its last byte on, so that a
// request is always seen before its response.
func (p *pump) run(see func(message)) {
	defer close(p.done)
	messages := splitter{emit: see}
	buffer := make([]byte, 64<<10)
	for {
		p.steps.Add(1)
		n, err := p.from.Read(buffer)
		p.steps.Add(1)
		if n > 0 {
			messages.feed(buffer[:n])
			_, err = p.to.Write(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}

// drain waits until what a dead server wrote has been passed on. A slow client
// is waited for, unless the server was killed or another signal comes.
func (p *pump) drain(signals <-chan os.Signal, killed bool) {
	for {
		before := p.steps.Load()
		select {
		case <-p.done:
			return
		case <-signals:
			killed = true
		case <-time.After(quietTime):
			if p.steps.Load() == before && (before%2 == 1 || killed) {
				return
			}
		}
	}
}
