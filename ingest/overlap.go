package ingest

// An overlap finds the events that an earlier file already had, in Parquet that
// was made from several files. Reading that Parquet must give what reading the
// files gives: of the same event and time, the larger count and not the sum.
type overlap struct {
	file  string
	index int32 // of file
	seen  map[occurrence]sightings
}

type occurrence struct {
	hash   [16]byte
	millis int64
}

type sightings struct {
	file       int32
	here, most int32 // in that file, and in any one file
}

// drop removes the repeated events from calls, which came from files, and counts them.
func (o *overlap) drop(calls []Call, files []string) (kept []Call, dropped int64) {
	if o.seen == nil {
		o.seen = map[occurrence]sightings{}
	}
	kept = calls[:0]
	for i, c := range calls {
		if files[i] != o.file {
			o.file, o.index = files[i], o.index+1
		}
		if o.repeats(c.Response, c.Record.ResultHash) {
			c, dropped = c.RequestOnly(), dropped+1
		}
		if o.repeats(c.Request, c.Record.EventHash) {
			c, dropped = c.ResponseOnly(), dropped+1
		}
		if c.Request.Raw != nil || c.Response.Raw != nil {
			kept = append(kept, c)
		}
	}
	return kept, dropped
}

func (o *overlap) repeats(e Event, h Hash) bool {
	if !e.Time.Valid {
		return false
	}
	key := occurrence{[16]byte(h[:16]), e.Time.Millis}
	s := o.seen[key]
	if s.file != o.index {
		s.file, s.here = o.index, 0
	}
	s.here++
	o.seen[key] = sightings{s.file, s.here, max(s.most, s.here)}
	return s.here <= s.most
}
