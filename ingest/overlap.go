package ingest

import "trailctl/internal/repeats"

// An overlap finds the events that an earlier file already had, in Parquet that
// was made from several files. Reading that Parquet must give what reading the files gives.
type overlap struct {
	file  string
	index uint32 // of file
	seen  *repeats.Counter
}

// drop removes the repeated events from calls, which came from files, and counts them.
func (o *overlap) drop(calls []Call, files []string) (kept []Call, dropped int64) {
	if o.seen == nil {
		o.seen = repeats.NewCounter()
	}
	kept = calls[:0]
	for i, c := range calls {
		if files[i] != o.file {
			o.file, o.index = files[i], o.index+1
		}
		if o.repeats(c.Response, c.Record.ResultHash, c.Stream) {
			c, dropped = c.RequestOnly(), dropped+1
		}
		if o.repeats(c.Request, c.Record.EventHash, c.Stream) {
			c, dropped = c.ResponseOnly(), dropped+1
		}
		if c.Request.Raw != nil || c.Response.Raw != nil {
			kept = append(kept, c)
		}
	}
	return kept, dropped
}

func (o *overlap) repeats(e Event, hash Hash, stream Stream) bool {
	return e.Time.Valid && o.seen.Meet(repeats.Identify(hash, e.Borrowed, e.Time.Millis, stream.Host, stream.Source), o.index, false)
}
