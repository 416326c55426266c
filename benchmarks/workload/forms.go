package workload

import (
	"bytes"
	"encoding/json/jsontext"
	"slices"
	"strconv"
	"time"
)

const csvHeader = `"_time",host,index,source,sourcetype,"_raw"` + "\n"

// A logWriter spells calls in one form, and reuses its buffers.
type logWriter struct {
	form        Form
	event, rows []byte
}

// entry returns the lines of one call.
func (w *logWriter) entry(c *call) []byte {
	w.rows = w.rows[:0]
	switch w.form {
	case JSONL:
		w.rows = append(appendPlain(w.rows, c), '\n')
	case Noisy:
		w.rows = append(appendPlain(w.rows, c), '\n')
		w.addOthers(c)
	case SplunkJSON:
		w.event = appendPlain(w.event[:0], c)
		w.addJSONRow(c.time, "mcp-gateway", c.server, "mcp:audit")
	case SplunkCSV:
		w.event = appendPlain(w.event[:0], c)
		w.rows = add(appendTime(add(w.rows, `"`), c.time), `+0000","mcp-gateway",mcp,"`, c.server, `","mcp:audit","`)
		w.rows = add(append(w.rows, bytes.ReplaceAll(w.event, []byte(`"`), []byte(`""`))...), "\"\n")
	case JSONRPC:
		// These events name no server and no actor, so source and host do.
		w.event = appendResponse(w.event[:0], c)
		w.addJSONRow(c.time.Add(c.took), c.actor, c.server, "mcp:jsonrpc")
		w.event = appendRequest(w.event[:0], c)
		w.addJSONRow(c.time, c.actor, c.server, "mcp:jsonrpc")
	default:
		w.event = appendPlain(w.event[:0], c)
		w.ship(c)
	}
	return w.rows
}

// addOthers writes nine events that are no calls.
func (w *logWriter) addOthers(c *call) {
	at := string(appendTime(nil, c.time)) + "Z"
	for i := range 3 {
		id := strconv.Itoa(3*c.number + i)
		w.rows = add(w.rows, `{"timestamp":"`, at, `","jsonrpc":"2.0","id":`, id, `,"method":"ping"}`, "\n",
			`{"timestamp":"`, at, `","jsonrpc":"2.0","id":`, id, `,"result":{}}`, "\n",
			at, " INFO pool ", c.server, ": connection ", id, " is healthy\n")
	}
}

// ship writes the event as a transport would.
func (w *logWriter) ship(c *call) {
	const pieceBytes = 16 << 10
	at := string(appendTime(nil, c.time)) + "000Z"
	quoted := func(before string, text []byte, after ...string) {
		w.rows, _ = jsontext.AppendQuote(add(w.rows, before), text) // a split character becomes U+FFFD, as in Docker
		w.rows = add(w.rows, after...)
	}
	switch w.form {
	case Docker:
		for piece := range slices.Chunk(append(w.event, '\n'), pieceBytes) {
			quoted(`{"log":`, piece, `,"stream":"stdout","time":"`, at, "\"}\n")
		}
	case CRI:
		rest := w.event
		for ; len(rest) > pieceBytes; rest = rest[pieceBytes:] {
			w.rows = add(append(add(w.rows, at, " stdout P "), rest[:pieceBytes]...), "\n")
		}
		w.rows = add(append(add(w.rows, at, " stdout F "), rest...), "\n")
	case Syslog:
		w.rows = add(append(add(w.rows, "<14>1 ", at, " gateway mcp 412 - - "), w.event...), "\n")
	case Journald:
		quoted(`{"__CURSOR":"s=1;i=`+strconv.Itoa(c.number)+`","__REALTIME_TIMESTAMP":"`+strconv.FormatInt(c.time.UnixMicro(), 10)+
			`","_HOSTNAME":"gateway","PRIORITY":"6","_TRANSPORT":"stdout","_STREAM_ID":"7e","SYSLOG_IDENTIFIER":"mcp","_PID":"412","MESSAGE":`, w.event, "}\n")
	default:
		quoted(`{"@timestamp":"`+at+`","log":{"file":{"path":"/var/log/mcp.log"}},"message":`, w.event,
			`,"input":{"type":"filestream"},"ecs":{"version":"8.0.0"},"host":{"name":"gateway"},"agent":{"type":"filebeat"}}`, "\n")
	}
}

func (w *logWriter) addJSONRow(t time.Time, host, source, sourcetype string) {
	b, _ := jsontext.AppendQuote(add(w.rows, `{"preview":false,"result":{"_raw":`), w.event) // the event is valid UTF-8
	b = appendTime(add(b, `,"_time":"`), t)
	w.rows = add(b, `+0000","host":"`, host, `","index":"mcp","source":"`, source, `","sourcetype":"`, sourcetype, "\"}}\n")
}

func appendPlain(b []byte, c *call) []byte {
	b = appendTime(add(b, `{"ts":"`), c.time)
	b = append(add(b, `Z","id":"`), c.id...)
	b = append(add(b, `","server":"`, c.server, `","tool":"`, c.tool, `","actor":"`, c.actor, `","args":`), c.args...)
	b = strconv.AppendInt(add(b, `,"outcome":"`, c.outcome, `","duration_ms":`), c.took.Milliseconds(), 10)
	return add(append(add(b, `,"result":"`), c.result...), `"}`)
}

func appendEnvelope(b []byte, c *call) []byte {
	return strconv.AppendInt(add(b, `{"jsonrpc":"2.0","id":`), int64(c.number)+1, 10)
}

func appendRequest(b []byte, c *call) []byte {
	b = add(appendEnvelope(b, c), `,"method":"tools/call","params":{"name":"`, c.tool, `","arguments":`)
	return add(append(b, c.args...), "}}")
}

func appendResponse(b []byte, c *call) []byte {
	b = appendEnvelope(b, c)
	if c.outcome == "denied" {
		return add(append(add(b, `,"error":{"code":-32003,"message":"`), c.result...), `"}}`)
	}
	b = append(add(b, `,"result":{"content":[{"type":"text","text":"`), c.result...)
	return add(b, `"}],"isError":`, strconv.FormatBool(c.outcome == "error"), "}}")
}

// appendTime writes t with no zone.
func appendTime(b []byte, t time.Time) []byte { return t.AppendFormat(b, "2006-01-02T15:04:05.000") }

func add(b []byte, parts ...string) []byte {
	for _, part := range parts {
		b = append(b, part...)
	}
	return b
}
