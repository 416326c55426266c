package main

import (
	"encoding/json/v2"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const splunkToken = "eyJraWQiOiJzcGx1bmsuc2VjcmV0In0.c2VjcmV0"

// A standIn answers on loopback as Splunk's REST reference describes.
type standIn struct {
	*httptest.Server

	mu       sync.Mutex
	now      time.Time
	events   []indexedEvent
	searches []url.Values
	requests int
	answer   splunkAnswer // in place of the usual one
}

type indexedEvent struct {
	raw         string
	at, indexed time.Time
}

// A splunkAnswer writes the reply to a search. Each row has its line ending.
type splunkAnswer func(w http.ResponseWriter, r *http.Request, rows []string)

// newStandIn starts a Splunk whose clock shows the time of call 600.
func (l *lab) newStandIn(start func(*httptest.Server)) *standIn {
	s := &standIn{now: l.at(600)}
	s.Server = httptest.NewUnstartedServer(s)
	s.Config.ErrorLog = log.New(io.Discard, "", 0) // refused handshakes are expected
	start(s.Server)
	l.Cleanup(s.Close)
	l.splunkToken = splunkToken
	return s
}

func (s *standIn) locked(use func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	use()
}

func (s *standIn) index(raw string, at, indexed time.Time) {
	s.locked(func() { s.events = append(s.events, indexedEvent{raw, at, indexed}) })
}

// indexCalls indexes each call as it is made.
func (s *standIn) indexCalls(l *lab, from, to int) {
	for i := from; i < to; i++ {
		s.index(l.call(i), l.at(i), l.at(i))
	}
}

func (s *standIn) setClock(now time.Time)         { s.locked(func() { s.now = now }) }
func (s *standIn) answerWith(answer splunkAnswer) { s.locked(func() { s.answer = answer }) }

func (s *standIn) lastSearch() (form url.Values) {
	s.locked(func() { form = s.searches[len(s.searches)-1] })
	return form
}

func (s *standIn) requestCount() (n int) {
	s.locked(func() { n = s.requests })
	return n
}

func splunkMessage(level, text string) string {
	quoted, _ := json.Marshal(text)
	return fmt.Sprintf(`{"messages":[{"type":%q,"text":%s}]}`+"\n", level, quoted)
}

func refuse(w http.ResponseWriter, status int, level, text string) {
	w.WriteHeader(status)
	fmt.Fprint(w, splunkMessage(level, text))
}

// stream sends text in chunks, as a search that is still running does.
func stream(w http.ResponseWriter, text ...string) {
	fmt.Fprint(w, strings.Join(text, ""))
	w.(http.Flusher).Flush()
}

func (s *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	search := r.PostFormValue("search")
	var rows []string
	var answer splunkAnswer
	s.locked(func() {
		w.Header().Set("Date", s.now.UTC().Format(http.TimeFormat))
		s.requests++
		rows, answer, s.searches = s.rows(r.PostForm), s.answer, append(s.searches, r.PostForm)
	})
	switch {
	case r.Header.Get("Authorization") != "Bearer "+splunkToken:
		refuse(w, http.StatusUnauthorized, "WARN", "call not properly authenticated")
	case r.URL.Path == "/services/server/info":
		fmt.Fprint(w, `{"entry":[]}`)
	case r.Method != http.MethodPost || r.URL.Path != "/services/search/v2/jobs/export":
		refuse(w, http.StatusNotFound, "ERROR", "Not Found")
	case !strings.HasPrefix(search, "search ") || strings.Contains(search, "| nonsense"):
		refuse(w, http.StatusBadRequest, "FATAL", "Unknown search command 'nonsense'.")
	case r.PostFormValue("output_mode") != "json":
		stream(w, "<?xml version='1.0' encoding='UTF-8'?>\n")
	case answer != nil:
		answer(w, r, rows)
	default:
		stream(w, rows...)
	}
}

// rows gives the events that are indexed and within both ranges, newest first.
func (s *standIn) rows(form url.Values) (rows []string) {
	within := func(t time.Time, earliest, latest string) bool {
		from, _ := strconv.ParseInt(form.Get(earliest), 10, 64)
		until, err := strconv.ParseInt(form.Get(latest), 10, 64)
		return from <= t.Unix() && (err != nil || t.Unix() < until)
	}
	events := slices.DeleteFunc(slices.Clone(s.events), func(e indexedEvent) bool {
		return e.indexed.After(s.now) || !within(e.at, "earliest_time", "latest_time") || !within(e.indexed, "index_earliest", "index_latest")
	})
	slices.SortStableFunc(events, func(a, b indexedEvent) int { return b.at.Compare(a.at) })
	for i, e := range events {
		last := ""
		if i == len(events)-1 {
			last = `"lastrow":true,`
		}
		raw, _ := json.Marshal(e.raw)
		rows = append(rows, fmt.Sprintf(`{"preview":false,"offset":%d,%s"result":{"_indextime":"%d","_raw":%s,"_time":%q,"host":"gateway","source":"/var/log/mcp.log"}}`+"\n",
			i, last, e.indexed.Unix(), raw, e.at.UTC().Format("2006-01-02 15:04:05.000 MST")))
	}
	if len(rows) == 0 {
		return []string{`{"preview":false,"lastrow":true}` + "\n"}
	}
	return rows
}
