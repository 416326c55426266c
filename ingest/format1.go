package ingest

import (
	"bytes"
	"slices"

	"trailctl/ingest/internal/container"
	"trailctl/ingest/internal/shape"
)

// format1Shapes are the built-in shapes that the release which stored format 1 had.
var format1Shapes = []string{
	"plain", "recorder gap", "JSON-RPC", "JSON-RPC with the tool as method", "Claude Desktop", "Claude Code event", "Claude Code transcript",
	"Splunk MCP Server", "OpenTelemetry span", "ToolHive", "agentgateway", "LiteLLM",
}

// format1Envelopes are those in which it found calls: it opened the first, and took the others for a prefix.
var format1Envelopes = []string{"Docker log", "CRI log", "syslog", "syslog with no year", "time prefix"}

// newSinceFormat1 reports whether that release, with no options, found no call in an event.
func newSinceFormat1(e *container.Entry, found shape.Match) bool {
	prefix, object, _ := bytes.Cut(e.Raw, []byte("{"))
	return !slices.Contains(format1Shapes, found.Name) || found.Role == shape.TaskResult ||
		slices.ContainsFunc(e.Envelopes, func(name string) bool { return !slices.Contains(format1Envelopes, name) }) ||
		!e.JSON.Exists() && (bytes.HasSuffix(prefix, []byte("[")) || bytes.IndexAny(object, " \r\n") == 0)
}
