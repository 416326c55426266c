package splunk

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A Search is one search on one Splunk.
type Search struct {
	client *client
	spl    string
}

// NewSearch checks the options. It sends nothing.
func NewSearch(o Options) (*Search, error) {
	c, err := newClient(o)
	if err != nil {
		return nil, err
	}
	spl := strings.TrimSpace(o.SPL)
	switch {
	case spl == "":
		return nil, errors.New("--splunk needs a search, such as --search 'index=mcp'")
	case spl[0] != '|' && !strings.EqualFold(strings.Fields(spl)[0], "search"):
		spl = "search " + spl // as Splunk's search bar does
	}
	return &Search{c, spl}, nil
}

// Name is the URL, which names the input in messages and in the vault.
func (s *Search) Name() string { return s.client.base.String() }

// ID tells searches apart without showing their text.
func (s *Search) ID() [sha256.Size]byte { return sha256.Sum256([]byte(s.Name() + "\n" + s.spl)) }

var (
	quoted       = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
	timeModifier = regexp.MustCompile(`(?i)(?:^|[\s(\[])((?:_index_)?(?:earliest|latest))\s*=`)
)

// CheckUntimed returns an error if the search sets a time range of its own. Splunk would silently prefer it to a Range.
func (s *Search) CheckUntimed() error {
	if found := timeModifier.FindStringSubmatch(quoted.ReplaceAllString(s.spl, `""`)); found != nil {
		return fmt.Errorf("--search: %s= would override the time range that this command sets, and hide events; drop it", found[1])
	}
	return nil
}

// A Period starts at From and ends before Until. A zero time leaves that end open.
type Period struct{ From, Until time.Time }

// A Range bounds a search. The zero Range is all time.
type Range struct {
	Event   Period // of _time
	Indexed Period // of _indextime
}

// A Pace says how closely a pull follows the indexing.
type Pace struct {
	lag     time.Duration // for an indexed event to become searchable
	overlap time.Duration // takes in the events that took longer, or whose indexer's clock is behind
}

var (
	// Nightly is for a scheduled backfill. Its lag is the time that Splunk allows for an event to become searchable.
	Nightly = Pace{lag: time.Minute, overlap: time.Hour}
	// Brisk is for a pull every few seconds. It has no lag.
	Brisk = Pace{overlap: 2 * Nightly.lag}
	// Thorough is for an occasional pull among Brisk ones. Its long overlap takes in what they missed.
	Thorough = Pace{overlap: 2 * Nightly.overlap}
)

// Next returns the range for a pull by index time. Cursors are the ends of the
// earlier pulls that were whole, oldest first. With none, it starts at the beginning.
func (s *Search) Next(ctx context.Context, cursors []time.Time, pace Pace) (Range, error) {
	now, err := s.client.now(ctx)
	if err != nil {
		return Range{}, fmt.Errorf("%s: %w", s.Name(), err)
	}
	// Take the earlier of the two clocks: one that is ahead would move the cursor past events still to come.
	if here := time.Now(); here.Before(now) {
		now = here
	}
	indexed := Period{Until: now.Add(-pace.lag).Truncate(time.Second).UTC()}
	for _, cursor := range cursors {
		if !cursor.After(now) { // or a clock has gone back since
			indexed.From = cursor.Add(-pace.overlap)
		}
	}
	return Range{Indexed: indexed}, nil
}

func (s *Search) form(r Range) url.Values {
	form := url.Values{
		"search": {s.spl}, "output_mode": {"json"}, "preview": {"false"}, "allow_partial_results": {"false"},
		"segmentation": {"none"}, "max_lines": {"0"},
		// Event time bounds a search by index time too, and some events are dated ahead.
		"earliest_time": {"1"}, "latest_time": {"+10y"},
	}
	for name, t := range map[string]time.Time{
		"earliest_time": r.Event.From, "latest_time": r.Event.Until,
		"index_earliest": r.Indexed.From, "index_latest": r.Indexed.Until,
	} {
		if !t.IsZero() {
			form.Set(name, strconv.FormatInt(max(1, t.Unix()), 10))
		}
	}
	return form
}
