package ingest_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"trailctl/ingest"
)

// A shipped is a line on its way, and when it was logged.
type shipped struct {
	text string
	at   time.Time
}

// A transport wraps lines. Wrap gets one piece of a line, and whether more follow.
type transport struct {
	name     string
	wrap     func(piece string, more bool, at time.Time) string
	splitAt  int    // 0 for never, and -1 for anywhere
	document string // if set, all lines go into it
}

func iso(t time.Time) string { return t.Format("2006-01-02T15:04:05.000000Z") }

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

// object returns a wrap that fills a template's TEXT, ISO, MILLIS and MORE.
func object(template, more, last string) func(string, bool, time.Time) string {
	return func(piece string, goesOn bool, at time.Time) string {
		return strings.NewReplacer("TEXT", quote(piece), "LINE", quote(piece+either(goesOn, "", "\n")), "RAW", piece,
			"ISO", iso(at), "MILLIS", fmt.Sprint(at.UnixMilli()), "SECONDS", fmt.Sprint(at.Unix()), "MORE", either(goesOn, more, last)).Replace(template)
	}
}

var transports = []transport{
	{name: "Docker", splitAt: 16384, wrap: object(`{"log":LINE,"stream":"stderr","time":"ISO"}`, "", "")},
	{name: "Docker to Splunk", wrap: object(`{"time":"SECONDS.0","host":"n1","event":{"line":TEXT,"source":"stdout","tag":"c0ffee"}}`, "", "")},
	{name: "Docker to Fluentd", splitAt: -1, wrap: object(`{"date":SECONDS,"container_id":"c0ffee","container_name":"/mail","source":"stdout","log":TEXT,"partial_last":"MORE"}`, "false", "true")},
	{name: "CRI", splitAt: -1, wrap: object(`ISO stdout MORE RAW`, "P", "F")},
	{name: "Kubernetes", splitAt: -1, wrap: object(`{"time":"ISO","stream":"stdout","logtag":"MORE","log":TEXT,"kubernetes":{"host":"n1","pod_name":"mail-0"}}`, "P", "F")},
	{name: "Fluent Bit", wrap: object(`{"date":SECONDS.0,"log":TEXT}`, "", "")},
	{name: "Fluent Bit file", wrap: object(`kube.mail: [SECONDS.000, {"log":TEXT}]`, "", "")},
	{name: "Vector", wrap: object(`{"file":"/log","host":"n1","message":TEXT,"source_type":"file","timestamp":"ISO"}`, "", "")},
	{name: "Filebeat", wrap: object(`{"@timestamp":"ISO","message":TEXT,"agent":{"type":"filebeat"},"host":{"name":"n1"},"log":{"file":{"path":"/log"}}}`, "", "")},
	{name: "journald", splitAt: -1, wrap: object(`{"__CURSOR":"s=1","__REALTIME_TIMESTAMP":"MILLIS000","_HOSTNAME":"n1","_STREAM_ID":"9",MORE"MESSAGE":TEXT}`, `"_LINE_BREAK":"line-max",`, "")},
	{name: "RFC 5424", wrap: object(`<14>1 ISO n1 mail 7 - [a b="\] {"] RAW`, "", "")},
	{name: "RFC 3164", wrap: object(`<14>Feb 29 01:02:03 n1 mail[7]: RAW`, "", "")},
	{name: "rsyslog", wrap: object(`ISO n1 mail[7]: RAW`, "", "")},
	{name: "Cloud Logging", wrap: object(`{"logName":"projects/p/logs/out","resource":{},"timestamp":"ISO","textPayload":TEXT}`, "", "")},
	{name: "logcli", wrap: object(`{"labels":{},"line":TEXT,"timestamp":"ISO"}`, "", "")},
	{name: "CloudWatch", document: `{"events":[%s]}`, wrap: object(`{"timestamp":MILLIS,"message":TEXT,"ingestionTime":1,"logStreamName":"mail"}`, "", "")},
	{name: "subscription", document: `{"messageType":"DATA_MESSAGE","logGroup":"g","logStream":"mail","logEvents":[%s]}`, wrap: object(`{"id":"1","timestamp":MILLIS,"message":TEXT}`, "", "")},
	{name: "Elasticsearch", document: `{"_shards":{"failed":0},"hits":{"hits":[%s]}}`, wrap: object(`{"_index":"i","_id":"1","_source":{"date":SECONDS,"log":TEXT}}`, "", "")},
	{name: "Loki", document: `{"status":"success","data":{"resultType":"streams","result":[{"stream":{"host":"n1"},"values":[%s]}]}}`, wrap: object(`["MILLIS000000",TEXT]`, "", "")},
}

func (tr transport) ship(random *rand.Rand, in []shipped) (out []shipped) {
	for _, line := range in {
		for rest := line.text; ; {
			n := tr.splitAt
			if n < 0 {
				n = 1 + random.IntN(2*len(line.text))
			}
			if n < len(rest) && strings.HasPrefix(rest[n:], `{"tool":"prefixed"`) {
				n++ // read newest first, a last piece that is a whole object passes for a line
			}
			if n == 0 || n >= len(rest) && (tr.splitAt < 0 || n > len(rest)) {
				out = append(out, shipped{tr.wrap(rest, false, line.at), line.at})
				break
			}
			out, rest = append(out, shipped{tr.wrap(rest[:n], true, line.at), line.at}), rest[n:]
		}
	}
	if tr.document != "" {
		return []shipped{{fmt.Sprintf(tr.document, strings.Join(textsOf(out), ",")), in[0].at}}
	}
	return out
}

func textsOf(log []shipped) (texts []string) {
	for _, line := range log {
		texts = append(texts, line.text)
	}
	return texts
}

func randomLog(random *rand.Rand) (log []shipped) {
	add := func(text string) {
		log = append(log, shipped{text, time.Date(2026, time.August, 26, 12, 0, len(log), 0, time.UTC)})
	}
	for i := range 3 + random.IntN(8) {
		long := strings.Repeat(`a"b \`, random.IntN([]int{3, 3, 3, 8000}[random.IntN(4)]))
		switch random.IntN(4) {
		case 0:
			add(request(i, "rpc"))
			add(response(i, long))
		case 1:
			add(fmt.Sprintf("worker %d said %s.", i, long))
		case 2:
			add(fmt.Sprintf(`audit: {"tool":"prefixed","n":%d}`, i))
		default:
			add(fmt.Sprintf(`{"tool":"plain","args":{"text":%s},"outcome":"denied"}`, quote(long)))
		}
	}
	return log
}

// evidence lists each entry's hashes, and the labels that its events give.
func (r result) evidence() (all []string) {
	for _, c := range slices.Concat(r.calls, r.others) {
		all = append(all, fmt.Sprint(c.Kind, c.Record.EventHash, c.Record.ResultHash, c.Record.Tool, c.Record.ArgsHash, c.Record.Outcome))
	}
	slices.Sort(all)
	return all
}

func TestEveryRouteGivesTheBareEvents(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 2))
		log := randomLog(random)
		want := read(t, lines(textsOf(log)...)).evidence()
		var route []string
		for range 1 + random.IntN(3) {
			tr := transports[random.IntN(len(transports))]
			log, route = tr.ship(random, log), append(route, tr.name)
		}
		if random.IntN(3) == 0 && log[0].at != log[len(log)-1].at {
			slices.Reverse(log)
			for i, line := range log {
				log[i].text = splunkRow(line.text, iso(line.at))
			}
			route = append(route, "Splunk, newest first")
		}
		got := read(t, lines(textsOf(log)...))
		if !slices.Equal(got.evidence(), want) || len(got.Doubts())+len(got.Warnings) > 0 && got.Unrecognised == "" {
			t.Errorf("seed %d, by %q: %d entries, want %d others; %q %q", seed, route, len(got.evidence()), len(want), got.Doubts(), got.Warnings)
		}
	}
}

func TestPiecesAreJoinedAcrossChunksAndStreams(t *testing.T) {
	var log []string
	for i := range 6000 {
		a, b := plain(fmt.Sprint("out-", i)), plain(fmt.Sprint("err-", i))
		log = append(log, noon+" stdout P "+a[:40], noon+" stderr P "+b[:9], noon+" stdout F "+a[40:], noon+" stderr P "+b[9:], noon+" stderr F")
	}
	got := read(t, lines(log...))
	if got.Calls != 12000 || got.Events != got.Calls || got.Unreadable > 0 || len(got.Warnings) > 0 {
		t.Errorf("%+v", got.Source)
	}
	same(t, read(t, lines(noon+" stdout P audit: ", noon+" stdout F "+plain("t"))).evidence(), read(t, lines("audit: "+plain("t"))).evidence())
	piece := noon + " stdout P " + strings.Repeat("x", 1<<20) + "\n"
	refused(t, input(strings.Repeat(piece, ingest.MaxJoinBytes>>20+1)), ingest.Options{}, "split lines pass the limit")
}

func TestWhatOnlyLooksLikeAnEnvelopeIsHashedWhole(t *testing.T) {
	inner := quote(plain("inner"))
	for _, text := range []string{
		`{"log":` + inner + `,"stream":"stdout","tool":"outer"}`,
		`{"log":"shown","log":` + inner + `}`,
		`{"message":` + inner + `,"timestamp":"` + noon + `"}`,
		`{"line":` + inner + `,"source":"api"}`,
		`{"logName":"l","resource":{},"timestamp":"` + noon + `","textPayload":` + inner + `,"jsonPayload":{"tool":"shown"}}`,
		`{"events":[{"timestamp":1,"message":` + inner + `,"ingestionTime":1},{"tool":"another"}]}`,
		`{"__CURSOR":"c","__REALTIME_TIMESTAMP":"1787745600000000","MESSAGE":` + inner + `,"ARGUMENTS":"x"}`,
		noon + " INFO audit: " + plain("inner"),
		noon + " " + plain("inner"),
	} {
		got := read(t, lines(text))
		if all := slices.Concat(got.calls, got.others); len(all) != 1 || string(all[0].First().Raw) != text {
			t.Errorf("%s gives %d entries, or is not hashed whole", text, len(all))
		}
	}
}

func TestAnExportThatSaysItIsPartial(t *testing.T) {
	hit := `"hits":{"hits":[{"_index":"i","_id":"1","_source":` + plain("t") + `}]}}`
	for text, want := range map[string]string{
		`{"timed_out":false,"_shards":{"failed":0},` + hit:                          "",
		`{"timed_out":true,"_shards":{"failed":0},` + hit:                           "timed_out",
		`{"_shards":{"failed":2},` + hit:                                            "failed",
		`{"events":[],"nextToken":"abc"}`:                                           "nextToken",
		`{"__CURSOR":"c","__REALTIME_TIMESTAMP":"1787745600000000","MESSAGE":null}`: "--all",
	} {
		says(t, read(t, text).Incomplete, want)
	}
}

func TestAnEnvelopeOfYourOwn(t *testing.T) {
	opts := ingest.Options{Shapes: []string{`{"envelopes":[
		{"name":"courier","needs":["body","via=courier"],"may":["sent","from"],"event":["body"],"time":["sent"],"host":["from.name"]},
		{"name":"relay","header":"^relay\\((?P<host>\\w+)\\) "}]}`}}
	text := `relay(edge) {"via":"courier","sent":"` + noon + `","from":{"name":"n1"},"body":` + quote(request(1, "t")) + `}`
	got := read(t, lines(text), opts)
	same(t, got.brief(), []string{noon + "||t|n1|unknown"})
	same(t, string(got.calls[0].Request.Raw), request(1, "t"))
	for _, bad := range []string{`{"name":"x"}`, `{"name":"x","header":"("}`, `{"name":"x","needs":["a"],"each":"a"}`, `{"inside":"y","needs":["a"],"event":["a"]}`, `null`} {
		refused(t, input(""), ingest.Options{Shapes: []string{`{"envelopes":[` + bad + `]}`}}, "envelopes")
	}
}

func TestDroppedFields(t *testing.T) {
	const bare = `{"tool":"t","meta":{"kept":1}}`
	for _, text := range []string{
		`{"ship":[1],"tool":"t","meta":{"at":2,"kept":1}}`,
		`{"tool":"t", "ship" : {"a":"}"} ,"meta":{"kept":1,"at":2}}`,
		splunkRow(`{"tool":"t","meta":{"kept":1},"ship":null}`, noon),
		`{"log":` + quote(bare) + `,"ship":"an envelope's too"}`,
	} {
		same(t, read(t, text, ingest.Options{Drop: []string{"ship", "meta.at"}}).calls[0].Record.EventHash, hashOf([]byte(bare)))
	}
}

func TestNULsAreNoPartOfAnEvent(t *testing.T) {
	hole, want := strings.Repeat("\x00", 300_000), read(t, lines(plain("a"), plain("b"))).evidence()
	same(t, read(t, hole+lines(plain("a"))+hole+lines(plain("b"))+hole).evidence(), want)
	same(t, read(t, lines(plain("a"), "half a li"+hole+plain("b"))).brief(), []string{noon + "|s|a|a|ok", noon + "|s|b|a|ok"})
}

func TestAHalfWrittenLastLineWaitsWhileTheFileIsFresh(t *testing.T) {
	const suffix = " { metadata: undefined }"
	for name, tt := range map[string]struct {
		text  string
		fresh int64 // events
	}{
		"pairs":           {"tool=a outcome=ok\ntool=b outcome=o", 1},
		"CSV":             {"tool,outcome\na,ok\nb,o", 1},
		"CSV, quoted":     {"tool,outcome\na,ok\nb,\"ok\"", 2},
		"JSON":            {plain("a") + "\n" + plain("b"), 2},
		"after a prefix":  {"x " + plain("a") + "\nx " + plain("b"), 2},
		"before a suffix": {"x " + plain("a") + suffix + "\nx " + plain("b"), 1},
		"after a suffix":  {"x " + plain("a") + suffix + "\nx " + plain("b") + suffix, 2},
		"a split line":    {lines(noon+" stdout F "+plain("a"), noon+" stdout P tool=b"), 1},
	} {
		path := filepath.Join(t.TempDir(), "log")
		for age, want := range map[time.Duration]int64{time.Second: tt.fresh, 6 * time.Minute: 2} {
			if err := os.WriteFile(path, []byte(tt.text), 0o600); err != nil || os.Chtimes(path, time.Time{}, time.Now().Add(-age)) != nil {
				t.Fatal(err)
			}
			got, err := tryRead(t, ingest.Input{Name: path}, ingest.Options{})
			if err != nil || got.Events != want || (len(got.Incomplete) > 0) != (want < 2) {
				t.Errorf("%s, %v old: %d events, want %d; %q, %v", name, age, got.Events, want, got.Incomplete, err)
			}
		}
	}
}

func FuzzTransports(f *testing.F) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, tr := range transports {
		at := time.Date(2026, time.August, 26, 12, 0, 0, 0, time.UTC)
		f.Add(lines(textsOf(tr.ship(random, []shipped{{plain("a"), at}, {"text {", at.Add(-time.Second)}}))...))
	}
	f.Fuzz(func(t *testing.T, text string) {
		in := input(text)
		in.Formers = true
		_, _ = tryRead(t, in, ingest.Options{Drop: []string{"args.q", "host"}}) // which checks what must hold of any input
	})
}
