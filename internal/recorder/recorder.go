// Package recorder passes an MCP server's traffic through unchanged, and appends
// its tool calls, resource reads and prompt requests to a log. [Run] does so for a
// stdio server, and [Serve] for an HTTP server.
//
// Nothing on a call's path touches the log. A call goes onto a bounded queue,
// and what the queue or the file cannot take is dropped and counted.
package recorder

// Options say how to log.
type Options struct {
	Log    string
	Server string
	Actor  string // may be empty

	// Warnf reports trouble. It may block without delaying a call.
	Warnf func(format string, args ...any)
}
