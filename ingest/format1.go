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

// newSinceFormat1 reports whether that release, with no options, found no call in an event.
func newSinceFormat1(e *container.Entry, found shape.Match) bool {
	prefix, _, _ := bytes.Cut(e.Raw, []byte("{"))
	return !slices.Contains(format1Shapes, found.Name) ||
		slices.ContainsFunc(e.Envelopes, func(name string) bool { return name != "Docker log" }) ||
		!e.JSON.Exists() && (bytes.HasSuffix(prefix, []byte("[")) || bytes.Contains(e.Raw, []byte("\n")))
}
