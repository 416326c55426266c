package shape

import (
	"bytes"
	"regexp"
	"sync"
)

var (
	leadingTime = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(?:<\d+>1 |\[)?(\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z| ?[+-]\d\d:?\d\d| (?:UTC|GMT|[A-Z]{1,3}[SDE]T)\b)?)`)
	})
	// Claude Desktop's two files have the server and the level in either order.
	desktopPrefix = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(\d{4}-\d\d-\d\dT[\d:.]+Z) (?:\[(?:info|debug)\] \[(.*)\]|\[(.*)\] \[\w+\]) Message from (client|server): $`)
	})
	desktopStatus = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^ \[[^\]]*\] \[[^\]]*\] (?:Initializing server\.\.\.|Server started and connected|(?:Client|Server) transport closed|Shutting down server\.\.\.)`)
	})
	editorPrefix = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^ \[\w+\] \[(editor -> server|server -> editor|Client Says|Server Says|server stderr)\] ?`)
	})
	desktopSummary = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(?:method="([^"]*)" ?)?(?:id=(-?\d+|"[^"\\]*"|[^ ]+) ?)?(result\(\d+ blocks?\)|result|error)?`)
	})
)

// prefixParts are the paths to what a line says before its message. A key of that name in the message cannot set them.
var prefixParts = []string{"line.time", "line.server", "line.from"}

// editorSenders gives line.from for each of VS Code's marks.
var editorSenders = map[string]string{
	"editor -> server": "client", "Client Says": "client", "server -> editor": "server", "Server Says": "server", "server stderr": "stderr",
}

// linePrefix starts an object with the prefixParts that a line has, and returns the rest of the line.
func linePrefix(line []byte) (view, rest []byte) {
	const marker, maxPrefix = "] Message from ", 256
	view = []byte{'{'}
	stamp := leadingTime().FindSubmatch(line[:min(len(line), 64)])
	if stamp != nil && bytes.HasPrefix(line[len(stamp[0]):], []byte(" [")) {
		after := line[len(stamp[0]):]
		head := after[:min(len(after), maxPrefix)]
		if p := editorPrefix().FindSubmatch(head); p != nil {
			return appendText(appendText(view, "line.time", stamp[1]), "line.from", []byte(editorSenders[string(p[1])])), after[len(p[0]):]
		}
		if desktopStatus().Match(head) {
			return appendText(appendText(view, "line.time", stamp[1]), "line.from", []byte("app")), line
		}
	}
	if at := bytes.Index(line, []byte(marker)); at >= 0 && !bytes.Contains(line[:at], []byte(`{"`)) {
		end := min(at+len(marker+"client: "), len(line))
		if p := desktopPrefix().FindSubmatch(line[max(0, end-maxPrefix):end]); p != nil {
			view = appendText(appendText(view, "line.time", p[1]), "line.from", p[4])
			view = appendText(appendText(view, "line.server", p[2]), "line.server", p[3])
			return view, desktopMessage(line[end:])
		}
	}
	if stamp != nil {
		view = appendText(view, "line.time", stamp[1])
	}
	return view, line
}

// desktopMessage turns the summary that newer versions log in place of a message back into JSON-RPC.
func desktopMessage(text []byte) []byte {
	if bytes.HasPrefix(text, []byte("{")) || bytes.HasPrefix(text, []byte("[")) {
		return text
	}
	p := desktopSummary().FindSubmatch(text)
	message := appendText(appendText([]byte(`{"jsonrpc":"2.0"`), "method", p[1]), "id", p[2])
	// A summary leaves isError out, so its result is of a type that says nothing of success.
	switch string(p[3]) {
	case "":
	case "error":
		message = append(message, `,"error":true`...)
	case "result":
		message = append(message, `,"result":{"resultType":"summary"}`...)
	default:
		message = append(message, `,"result":{"resultType":"summary","content":[]}`...)
	}
	return append(message, '}')
}
