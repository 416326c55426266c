package splunk

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"trailctl/ingest"
)

// A Stream is the rows of one export. It holds one row at a time, and passes on
// only whole ones. The search starts with the first Read.
//
// Read returns io.EOF only if the search provably ended, unless KeepPartial is set.
type Stream struct {
	// KeepPartial ends a broken export with io.EOF too, if it gave any result.
	// Call Account afterwards.
	KeepPartial bool

	ctx    context.Context
	cancel context.CancelFunc
	client *client
	form   url.Values

	reply   *reply
	body    *bufio.Reader
	line    []byte
	pending []byte // of line, not yet passed on
	err     error  // for Read, once nothing is pending

	results int64
	ended   bool  // the last row closed a final set
	fault   error // the first sign that rows may be lacking
}

// Export prepares the search over a range. Close the Stream when done.
func (s *Search) Export(ctx context.Context, r Range) *Stream {
	ctx, cancel := context.WithCancel(ctx)
	return &Stream{ctx: ctx, cancel: cancel, client: s.client, form: s.form(r)}
}

// Close drops the connection. It may be called during a Read.
func (s *Stream) Close() { s.cancel() }

// Input returns the stream as a log to read.
func (s *Stream) Input() ingest.Input {
	return ingest.Input{Name: s.client.base.String(), Size: -1, Reader: s}
}

// Ended reports whether the finished search provably gave all its rows. An unreadable
// event does not count against that: otherwise any caller of a tool could hold a cursor back.
func (s *Stream) Ended() bool { return s.ended && s.fault == nil }

// Account adds to the account of the finished Input why it is incomplete, if it is.
func (s *Stream) Account(source *ingest.Source) {
	reported := errors.Is(s.fault, errPartial) && len(source.Incomplete) > 0 // ingest saw the same message
	if s.fault != nil && !reported {
		source.Incomplete = append(source.Incomplete, fmt.Sprintf("%s: %v", source.Name, s.fault))
	}
}

func (s *Stream) Read(p []byte) (int, error) {
	for len(s.pending) == 0 {
		if s.err != nil {
			return 0, s.err
		}
		if s.reply == nil {
			s.err = s.start()
		} else {
			s.err = s.next()
		}
		if s.err != nil && s.reply != nil {
			s.reply.close()
		}
	}
	n := copy(p, s.pending)
	s.pending = s.pending[n:]
	return n, nil
}

func (s *Stream) start() (err error) {
	if s.reply, err = s.client.send(s.ctx, "services/search/v2/jobs/export", s.form); err != nil {
		return err
	}
	if s.reply.StatusCode != http.StatusOK {
		return s.client.refusal(s.reply)
	}
	s.body = bufio.NewReaderSize(s.reply, 64<<10)
	return nil
}

var (
	errPartial  = errors.New("the search failed or is partial")
	errNotRow   = errors.New("the reply has a line that is no row of Splunk's JSON export; check the URL and any proxy")
	errCutInRow = errors.New("the stream was cut in the middle of a row")
	errLongRow  = fmt.Errorf("a row is longer than the limit of %d MiB; leave its event out of the search", ingest.MaxEventSize>>20)
)

// next reads one line, and makes it pending if it is a row.
func (s *Stream) next() error {
	s.line = s.line[:0]
	err := bufio.ErrBufferFull
	for errors.Is(err, bufio.ErrBufferFull) {
		var part []byte
		part, err = s.body.ReadSlice('\n')
		s.line = append(s.line, part...)
		if len(s.line) > ingest.MaxEventSize {
			return s.finish(errLongRow)
		}
	}
	line := bytes.TrimSpace(bytes.TrimPrefix(s.line, []byte("\ufeff")))
	damaged := len(line) > 0 && !s.take(line)
	switch {
	case s.ctx.Err() != nil:
		return s.ctx.Err()
	case errors.Is(err, errStalled):
		return s.finish(err)
	case damaged && err != nil && line[0] == '{':
		return s.finish(errCutInRow)
	case damaged && s.results == 0: // such as a proxy's login page
		return errNotRow
	case damaged:
		s.fault = cmp.Or(s.fault, errNotRow)
	}
	switch {
	case err == nil:
		return nil
	case !errors.Is(err, io.EOF):
		return s.finish(fmt.Errorf("the stream was cut (%s)", s.client.quote(err.Error())))
	case !s.ended:
		return s.finish(errors.New("the stream was cut: its last row is not marked lastrow"))
	case !s.reply.provesItsEnd():
		return s.finish(errors.New("the reply has neither a length nor chunks, so a cut would not show; let any proxy use HTTP/1.1"))
	}
	return s.finish(nil)
}

// finish returns what Read says at the end of the stream.
func (s *Stream) finish(fault error) error {
	s.fault = cmp.Or(s.fault, fault)
	if s.fault == nil || s.KeepPartial && s.results > 0 {
		return io.EOF
	}
	return s.fault
}

// A row is a line of the export.
type row struct {
	Preview  bool      `json:"preview"`
	Last     bool      `json:"lastrow"`
	Result   *struct{} `json:"result"`
	Messages []message `json:"messages"`
}

// lenient accepts what Splunk is known to write.
var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// take notes what a line says of the search, and reports whether it is a row.
func (s *Stream) take(line []byte) bool {
	var r row
	if json.Unmarshal(line, &r, lenient) != nil {
		return false
	}
	if r.Result == nil && r.Messages == nil && !r.Last && !bytes.Contains(line, []byte(`"preview"`)) {
		return false // some other JSON
	}
	if r.Result != nil || r.Last || r.Preview {
		s.ended = r.Last && !r.Preview // lastrow ends a set, and another may follow
	}
	for _, m := range r.Messages {
		if ingest.SplunkReportsLoss(m.Type, m.Text) && s.fault == nil {
			s.fault = fmt.Errorf("%w; Splunk says: %s", errPartial, s.client.quote(m.Text))
		}
	}
	if r.Result != nil {
		s.results++
	} else {
		line = []byte(s.client.hideToken(string(line))) // messages are printed; an event keeps its bytes
	}
	s.pending = append(line, '\n')
	return true
}
