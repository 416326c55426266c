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

	"github.com/tidwall/gjson"
)

// quietTime is how long the output of a dead server must be silent to count as
// ended. A process that the server left behind can hold the pipe open for ever.
const quietTime = 250 * time.Millisecond

// Run connects the server to this process's standard streams and signals until
// it exits. An error means that the server could not be started.
func Run(ctx context.Context, command []string, o Options) (*os.ProcessState, error) {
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
	server, input, output, err := start(command)
	if err != nil {
		return nil, fmt.Errorf("cannot start the server: %w; check the command after --", err)
	}

	log := openLog(o)
	calls := &streams{calls: log.calls, channel: newChannel("", o.Actor)}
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
	log.close("server exited (" + server.ProcessState.String() + ")")
	if !calls.sawMCP.Load() {
		warnOrGiveUp(func() {
			o.Warnf("trailctl record: saw no MCP traffic on standard input or output, and logged nothing; " +
				"for a server that speaks HTTP, use --listen and --upstream")
		})
	}
	return server.ProcessState, nil
}

// streams shows a session the messages on the standard streams.
type streams struct {
	calls *session
	*channel
	sawMCP atomic.Bool // some message was MCP, and not just a line of a JSON log
}

func (s *streams) fromClient(m message) {
	s.noteIfMCP(m, "method")
	s.calls.request(s.channel, m)
	s.calls.cancel(s.channel, m.cancels())
}

func (s *streams) fromServer(m message) {
	s.noteIfMCP(m, "jsonrpc")
	id, e := m.answer()
	s.calls.end(s.channel, id, e)
}

func (s *streams) noteIfMCP(m message, field string) {
	if !s.sawMCP.Load() && member(gjson.Parse(m.outline), field).Exists() {
		s.sawMCP.Store(true)
	}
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
