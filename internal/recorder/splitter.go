package recorder

import (
	"crypto/sha256"
	"hash"

	"trailctl/ingest"
)

const (
	// maxMessage lets a request and its response share one event.
	maxMessage = ingest.MaxEventSize/2 - 1<<20

	outlineDepth  = 2
	outlineString = 4 << 10
	maxOutline    = 256 << 10
)

// A message is one JSON-RPC message.
type message struct {
	// outline is the message with long strings and all below its second level
	// emptied. It is enough to tell what the message is, however large.
	outline string
	text    []byte // nil if it is omitted
	digest  []byte // the SHA-256 of a message that is omitted
	size    int64
	depth   int
}

// omit replaces the text with its hash.
func (m *message) omit() {
	digest := sha256.Sum256(m.text)
	m.text, m.digest = nil, digest[:]
}

// A splitter cuts a stream into messages. It follows braces and not lines,
// since some servers act on a message that spans lines or shares one. It does not
// validate, since some act on what is not strictly JSON. A JSON decoder would
// also stop at the first line of noise, and hold a string of any size in memory.
type splitter struct {
	emit func(message)
	// framed says that the transport marks where a message ends, so line breaks mean nothing.
	framed bool

	message
	partOutline []byte // the outline so far
	hash        hash.Hash

	level       int
	stringStart int // in partOutline
	inString    bool
	escaped     bool
	midLine     bool
	noise       bool // the rest of the line is no message
}

func (s *splitter) Write(chunk []byte) (int, error) {
	s.feed(chunk)
	return len(chunk), nil
}

func (s *splitter) feed(chunk []byte) {
	start := 0
	for i := 0; i < len(chunk); i++ {
		if s.inString && !s.escaped && !s.outlining() {
			for i < len(chunk)-1 && chunk[i] != '"' && chunk[i] != '\\' && chunk[i] != '\n' {
				i++
			}
		}
		b := chunk[i]
		// Either of these shows that the message in hand was cut short.
		if !s.framed && (b == '{' && !s.midLine || b == '\n' && s.inString) {
			s.reset()
		}
		s.midLine = b != '\n'
		if s.level == 0 {
			start = i
			if !s.begins(b) {
				continue
			}
		}
		s.scan(b)
		if s.level == 0 {
			s.keep(chunk[start : i+1])
			s.finish()
		}
	}
	if s.level > 0 {
		s.keep(chunk[start:])
	}
}

// begins takes a byte between messages, and reports whether it starts one.
func (s *splitter) begins(b byte) bool {
	switch b {
	case '\n':
		s.noise = false
	case '{', '[', ',', ']', ' ', '\t', '\r', 0xef, 0xbb, 0xbf: // a batch's punctuation, space, a byte order mark
	default:
		s.noise = true
	}
	return b == '{' && !s.noise
}

// outlining reports whether the next byte of a string belongs in the outline.
func (s *splitter) outlining() bool {
	return s.level <= outlineDepth && len(s.partOutline)-s.stringStart <= outlineString && len(s.partOutline) < maxOutline
}

func (s *splitter) scan(b byte) {
	if s.inString {
		s.scanString(b)
		return
	}
	if b == '}' || b == ']' {
		s.level--
	}
	if b == '"' {
		s.inString, s.stringStart = true, len(s.partOutline)
	}
	if s.level <= outlineDepth && b > ' ' && len(s.partOutline) < maxOutline {
		s.partOutline = append(s.partOutline, b)
	}
	if b == '{' || b == '[' {
		s.level++
		s.depth = max(s.depth, s.level)
	}
}

func (s *splitter) scanString(b byte) {
	s.inString = s.escaped || b != '"'
	s.escaped = !s.escaped && b == '\\'
	if s.outlining() {
		s.partOutline = append(s.partOutline, b)
	} else if !s.inString && s.level <= outlineDepth && s.stringStart < maxOutline {
		s.partOutline = append(s.partOutline[:s.stringStart], `""`...)
	}
}

func (s *splitter) keep(part []byte) {
	s.size += int64(len(part))
	if s.size <= maxMessage {
		s.text = append(s.text, part...)
		return
	}
	if s.hash == nil {
		s.hash = sha256.New()
		s.hash.Write(s.text)
		s.text = nil
	}
	s.hash.Write(part)
}

func (s *splitter) finish() {
	s.outline = string(s.partOutline)
	if len(s.partOutline) >= maxOutline && s.text != nil {
		s.outline = string(s.text)
	}
	if s.hash != nil {
		s.digest = s.hash.Sum(nil)
	}
	s.emit(s.message)
	s.reset()
}

func (s *splitter) reset() {
	*s = splitter{emit: s.emit, framed: s.framed, partOutline: s.partOutline[:0], midLine: s.midLine}
}
