package ingest

import (
	"errors"
	"slices"
	"strings"

	"trailctl/ingest/internal/container"
)

// A Source is the account of one input. Its counts add up:
//
//	Events = Calls + Paired + Others + Skipped
//
// An event that holds several calls counts once for each.
type Source struct {
	Name   string `json:"name"`
	Bytes  int64  `json:"bytes"`
	SHA256 Hash   `json:"sha256"` // of the file as it is stored
	Format string `json:"format"` // the container

	Shapes []string `json:"shapes,omitempty"` // those that gave calls

	Events  int64 `json:"events"`
	Calls   int64 `json:"calls"`
	Paired  int64 `json:"paired,omitzero"` // responses that share a call with their request
	Others  int64 `json:"other_events"`
	Skipped int64 `json:"skipped"` // by a shape of the user's own

	Unreadable int64 `json:"unreadable,omitzero"` // among Calls
	Untimed    int64 `json:"untimed,omitzero"`    // among Calls
	Previews   int64 `json:"previews,omitzero"`   // Splunk's interim rows, which count only if no final row repeats them
	Dropped    int64 `json:"dropped,omitzero"`    // calls that the recorder says it could not write

	// Recorded says which lines of each recorder the input has, skipped ones too.
	Recorded []Series `json:"-"`

	// Read identifies the content up to the end of the last whole entry.
	Read Prefix `json:"read"`

	// Next is where a later Tail of this input starts.
	Next Resume `json:"-"`

	// Incomplete says why the input is not whole. Here and below, each sentence starts with Name.
	Incomplete []string `json:"incomplete,omitempty"`
	Warnings   []string `json:"warnings,omitempty"`

	// Unrecognised is set when there were events and no call. It names keys, never values.
	Unrecognised string `json:"unrecognised,omitempty"`
	// Idle says that those events are all MCP traffic, such as pings.
	Idle bool `json:"-"`
}

// Whole reports whether all of the input was read and understood.
func (s Source) Whole() bool { return len(s.Incomplete) == 0 && s.Unrecognised == "" }

// Doubts says why the input is not Whole, a sentence each.
func (s Source) Doubts() []string {
	if s.Unrecognised == "" {
		return s.Incomplete
	}
	return append(slices.Clone(s.Incomplete), s.Unrecognised)
}

// CheckRecognised returns an error if some of the inputs had events and none had a call.
func CheckRecognised(sources []Source) error {
	var seen []string
	for _, s := range sources {
		if s.Calls > 0 && s.Unrecognised == "" {
			return nil
		}
		if s.Unrecognised != "" {
			seen = append(seen, s.Unrecognised)
		}
	}
	if len(seen) == 0 {
		return nil
	}
	return errors.New(strings.Join(seen[:min(len(seen), 3)], "; "))
}

// SplunkReportsLoss reports whether one of Splunk's messages says that a search lacks results.
func SplunkReportsLoss(level, text string) bool { return container.ReportsLoss(level, text) }
