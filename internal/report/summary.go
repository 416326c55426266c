package report

import (
	"encoding/hex"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"io"

	"trailctl/ingest"
	"trailctl/internal/output"
	"trailctl/internal/version"
	"trailctl/reconcile"
)

// An Invocation says how a check was run.
type Invocation struct {
	Command  []string
	ExitCode int
	Outputs  []*output.File // finished
	OneLine  bool           // write the summary with no line breaks
}

type summaryFile struct {
	Conclusion string `json:"conclusion"`
	ExitCode   int    `json:"exit_code"`

	// These stand in for the Summary's own, and add their sentences.
	Episodes []wordedEpisode `json:"episodes"`
	Causes   []wordedCause   `json:"causes"`

	reconcile.Summary
	Outputs []writtenFile `json:"outputs"`
	Version string        `json:"version"`
	Command []string      `json:"command"`
}

type writtenFile struct {
	Name   string        `json:"name"`
	Format output.Format `json:"format"`
	Bytes  int64         `json:"bytes"`
	SHA256 ingest.Hash   `json:"sha256"`
}

// WriteSummary writes a check's result and basis as JSON, with the hash of each output.
func WriteSummary(w io.Writer, s reconcile.Summary, run Invocation) error {
	summary := summaryFile{Conclusion: conclude(s).String(), ExitCode: run.ExitCode, Summary: s, Version: version.String(), Command: run.Command}
	summary.Episodes, summary.Causes = wordEpisodes(s), storyOf(s).Causes
	for _, f := range run.Outputs {
		if err := f.Flush(); err != nil {
			return err
		}
		size, sum := f.Written()
		summary.Outputs = append(summary.Outputs, writtenFile{f.Name, f.Format, size, sum})
	}
	asSHA256Sum := json.MarshalToFunc(func(e *jsontext.Encoder, h ingest.Hash) error {
		return e.WriteToken(jsontext.String(hex.EncodeToString(h[:])))
	})
	options := []json.Options{json.WithMarshalers(asSHA256Sum), jsontext.AllowInvalidUTF8(true)}
	if !run.OneLine {
		options = append(options, jsontext.WithIndent("  "))
	}
	text, err := json.Marshal(summary, options...)
	if err != nil {
		return err
	}
	_, err = w.Write(append(output.SafeJSON(text), '\n'))
	return err
}
