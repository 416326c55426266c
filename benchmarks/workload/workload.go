// Package workload makes up MCP tool-call logs for benchmarks and tests.
//
// A plain event is about 400 bytes long, with a tail to 100 KB. Call number i
// depends only on the seed, the mix and i, so the same options give the same
// calls in every form, and two logs overlap where their numbers do:
//
//	err := workload.Write(file, workload.Options{Seed: 1, Calls: 1_000_000, Form: workload.SplunkCSV})
package workload

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"
)

// A Form is a way to write the calls down.
type Form string

// The forms. Splunk's run from the newest call to the oldest, as its exports do.
const (
	JSONL      Form = "jsonl"       // plain events
	SplunkJSON Form = "splunk-json" // plain events in Splunk's JSON export
	SplunkCSV  Form = "splunk-csv"  // plain events in Splunk's CSV export
	JSONRPC    Form = "jsonrpc"     // a request and a response for each call, in Splunk's JSON export

	// Noisy is plain events, each with nine other events: pings, their answers, and lines of text.
	Noisy Form = "noisy"

	// Plain events in a transport. The first two split long lines.
	Docker   Form = "docker"
	CRI      Form = "cri"
	Syslog   Form = "syslog"
	Journald Form = "journald"
	Filebeat Form = "filebeat"
)

// Transports lists the forms that are one.
var Transports = []Form{Docker, CRI, Syslog, Journald, Filebeat}

// Forms lists the forms.
var Forms = append([]Form{JSONL, SplunkJSON, SplunkCSV, JSONRPC, Noisy}, Transports...)

// A Mix names a population of servers, tools, actors and text.
type Mix string

// The mixes.
const (
	Operations Mix = "operations" // searches, clusters and databases; mostly English
	Coding     Mix = "coding"     // files and reviews; more escapes, and more very long results
	Support    Mix = "support"    // tickets and mail; many actors, and much text outside ASCII
	Research   Mix = "research"   // searches and analysis; kept for reported figures, so profile on the others
)

// Mixes lists the mixes.
var Mixes = []Mix{Operations, Coding, Support, Research}

// Options describe a log. Only Calls is required.
type Options struct {
	Seed    uint64
	Calls   int
	First   int           // the number of the first call
	Form    Form          // default JSONL
	Mix     Mix           // default Operations
	Start   time.Time     // where call 0 falls; default 2026-08-26T00:00:00Z
	Spacing time.Duration // the mean time between calls; default 50 ms
	Altered bool          // give every call other arguments, and change nothing else
}

// Write streams the log to w.
func Write(w io.Writer, o Options) error {
	o.Form, o.Mix = cmp.Or(o.Form, JSONL), cmp.Or(o.Mix, Operations)
	o.Spacing = cmp.Or(o.Spacing, 50*time.Millisecond)
	if o.Start.IsZero() {
		o.Start = time.Date(2026, time.August, 26, 0, 0, 0, 0, time.UTC)
	}
	switch {
	case !slices.Contains(Forms, o.Form):
		return fmt.Errorf("unknown form %q; use one of %v", o.Form, Forms)
	case !slices.Contains(Mixes, o.Mix):
		return fmt.Errorf("unknown mix %q; use one of %v", o.Mix, Mixes)
	case o.Calls < 0 || o.First < 0 || o.Spacing < 0:
		return errors.New("the number of calls, the first call and the spacing cannot be negative")
	}

	calls := newGenerator(o)
	out := bufio.NewWriterSize(w, 256<<10)
	if o.Form == SplunkCSV {
		if _, err := out.WriteString(csvHeader); err != nil {
			return err
		}
	}
	log := logWriter{form: o.Form}
	for i := range o.Calls {
		if o.Form == SplunkJSON || o.Form == SplunkCSV || o.Form == JSONRPC {
			i = o.Calls - 1 - i
		}
		if _, err := out.Write(log.entry(calls.call(o.First + i))); err != nil {
			return err
		}
	}
	return out.Flush()
}
