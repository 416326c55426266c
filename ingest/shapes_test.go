package ingest_test

import (
	"encoding/json/v2"
	"slices"
	"strings"
	"testing"

	"trailctl/ingest"
	"trailctl/internal/event"
)

func attributes(pairs ...string) string {
	var all []string
	for pair := range slices.Chunk(pairs, 2) {
		all = append(all, `{"key":"`+pair[0]+`","value":{"stringValue":`+quote(pair[1])+`}}`)
	}
	return `"attributes":[` + strings.Join(all, ",") + `]`
}

func claudeCode(pairs ...string) string {
	return `{"body":{"stringValue":"claude_code.event"},` + attributes(append(pairs, "event.timestamp", noon, "session.id", "1", "user.email", "a")...) + `}`
}

// Every call of a shapeCase that has arguments has {"q":1}.
type shapeCase struct {
	log      string
	want     []string // after the time, which is noon
	withArgs int
	others   int64
}

var shapeCases = map[string]shapeCase{
	"other names": {lines(
		`{"Timestamp":1787745600000,"SERVER_NAME":"s","toolName":"t","User":"a","Arguments":"{\"q\": 1}","Status":"Success"}`,
		`{"time":"`+noon+`","tool":{"name":"t"},"user":{"id":7},"status":403}`,
		`{"ts":"`+noon+`","tool":"t","status":200,"isError":true}`,
		`{"ts":"`+noon+`","tool":"t","status":"queued"}`,
		`{"ts":"`+noon+`","level":"info","msg":"started"}`,
	), []string{"s|t|a|ok", "|t|7|denied", "|t||error", "|t||unknown"}, 1, 1},

	"a tool with no name": {lines(
		`{"ts":"`+noon+`","server":"s","tool":"","actor":"a","outcome":"ok"}`,
		`{"ts":"`+noon+`","server":"s","tool":"","actor":"b","id":1,"args":{"q":1},"result":{"content":[]},"outcome":"ok"}`,
		`{"ts":"`+noon+`","server":"s","tool":"","msg":"heartbeat"}`,
	), []string{"s||a|ok", "s||b|ok"}, 1, 1},

	"text": {lines(
		"2026-08-26 12:00:00 +0000 INFO server=s tool=t user=\"a b\" status=ok",
		"<14>1 "+noon+" gw app - - - "+`{"tool":"t","args":{"q":1}}`,
		"GET /?tool=t",
	), []string{"s|t|a b|ok", "app|t||unknown"}, 1, 1},

	"tool as method": {lines(
		`{"jsonrpc":"2.0","id":1,"method":"read_file","params":{"q":1},"timestamp":"`+noon+`","direction":"inbound","source":"s"}`,
		`{"jsonrpc":"2.0","id":1,"result":{"size":3},"timestamp":"`+noon+`","direction":"outbound","source":"s"}`,
	), []string{"s|read_file||ok"}, 1, 0},

	"Splunk MCP Server": {lines(
		`{"time":"`+noon+`","logger":"l","rpc_method":"tools/call","operation_phase":"start","tool_name":"t"}`,
		`{"time":"`+noon+`","logger":"l","message":"Executing SPL query: search index=main","username":"a"}`,
		`{"time":"`+noon+`","logger":"l","rpc_method":"tools/call","operation_phase":"end","tool_name":"t","username":"a","status":200}`,
		`{"time":"`+noon+`","logger":"l","rpc_method":"tools/list","operation_phase":"end","status":200}`,
	), []string{"|t|a|ok"}, 0, 3},

	"Claude Desktop": {lines(
		"Starting, server",
		"ready",
		noon+" [My Files] [info] Message from client: "+request(1, "t")+" { metadata: undefined }",
		noon+` [My Files] [info] Message from server: {"jsonrpc":"2.0","id":1,"method":"roots/list"} { metadata: undefined }`,
		noon+` [My Files] [info] Message from client: {"jsonrpc":"2.0","id":1,"error":{"code":-32601}} { metadata: undefined }`,
		"{ code: 'ENOENT' }",
		"listening…"+noon+" [My Files] [info] Message from server: "+response(1, "r")+" { metadata: undefined }",
		noon+" [info] [db] Message from client: "+request(1, "u"),
		noon+` [info] [db] Message from server: {"jsonrpc":"2.0","id":1,"result":{"content":[],"isError":true}}`,
		noon+` [info] [db] Message from client: method="tools/call" id=5 params`,
		noon+` [info] [db] Message from server: id=5 result(2 blocks)`,
		noon+` [info] [db] Message from client: method="tools/list" id=6 params`,
		noon+` [info] [db] Message from server: id=6 result`,
	), []string{"My Files|t||ok", "db|u||error", "db|||unknown"}, 2, 7},

	"Claude Code events": {`{"resourceLogs":[{"scopeLogs":[{"logRecords":[` + strings.Join([]string{
		claudeCode("event.name", "tool_decision", "tool_name", "mcp_tool", "decision", "accept"),
		claudeCode("event.name", "tool_result", "tool_name", "mcp_tool", "success", "true", "tool_input", `{"q":1}`, "tool_parameters", `{"mcp_server_name":"s","mcp_tool_name":"t"}`),
		claudeCode("event.name", "tool_result", "tool_name", "mcp__old__do_it", "success", "false"),
		claudeCode("event.name", "tool_decision", "tool_name", "mcp__s__t", "decision", "reject"),
		claudeCode("event.name", "tool_result", "tool_name", "Bash", "success", "true"),
	}, ",") + `]}]}]}`, []string{"s|t|a|ok", "old|do_it|a|error", "s|t|a|denied"}, 1, 2},

	"Claude Code events in Splunk's columns": {
		`{"time":1,"event":"claude_code.tool_result","fields":{"event.name":"tool_result","event.timestamp":"` + noon + `","tool_name":"mcp__s__t","success":"true"}}`,
		[]string{"s|t||ok"}, 0, 0},

	"Claude Code transcript": {lines(
		`{"type":"assistant","timestamp":"`+noon+`","message":{"content":[{"type":"text","text":"hi"},{"type":"tool_use","id":"A","name":"mcp__s__t","input":{"q":1}},{"type":"tool_use","id":"B","name":"mcp__s__u","input":{"q":1}}]}}`,
		`{"type":"assistant","timestamp":"`+noon+`","message":{"content":[{"type":"tool_use","id":"C","name":"Bash","input":{}}]}}`,
		`{"type":"user","timestamp":"`+noon+`","message":{"content":[{"type":"tool_result","tool_use_id":"A"},{"type":"tool_result","tool_use_id":"B","is_error":true}]}}`,
		`{"type":"user","timestamp":"`+noon+`","message":{"content":[{"type":"tool_result","tool_use_id":"C"}]}}`,
	), []string{"s|t||ok", "s|u||error"}, 2, 2},

	"OpenTelemetry spans": {`{"resourceSpans":[{"resource":{` + attributes("service.name", "svc") + `},"scopeSpans":[{"spans":[` +
		`{"kind":2,"startTimeUnixNano":1787745600000999999,` + attributes("mcp.method.name", "tools/call", "gen_ai.tool.name", "t", "gen_ai.tool.call.arguments", `{"q":1}`) + `},` +
		`{"kind":3,"startTimeUnixNano":"1787745600000000000","name":"tools/call u",` + attributes("mcp.method.name", "tools/call", "server.address", "far", "error.type", "tool_error") + `},` +
		`{"kind":2,"startTimeUnixNano":"1787745600000000000",` + attributes("mcp.method.name", "tools/list") + `}]}]}]}`,
		[]string{"svc|t||ok", "far|u||error"}, 1, 1},

	"ToolHive": {lines(
		`{"logged_at":"`+noon+`","audit_id":"1","type":"mcp_tool_call","outcome":"denied","component":"s","subjects":{"user_id":"a"},"target":{"name":"t"},"data":{"request":`+request(1, "t")+`}}`,
		`{"logged_at":"`+noon+`","audit_id":"2","type":"mcp_tool_call","outcome":"application_error","component":"v","metadata":{"extra":{"backend_name":"s"}},"target":{"name":"t"},"data":{"request":"{\"q\":1}"}}`,
		`{"logged_at":"`+noon+`","audit_id":"3","type":"mcp_tools_list","outcome":"success"}`,
	), []string{"s|t|a|denied", "s|t||error"}, 2, 1},

	"agentgateway": {lines(
		`{"time":"`+noon+`","mcp.method.name":"tools/call","mcp.target":"s","gen_ai.tool.name":"t","jwt.sub":"a","http.status":200,"tool_args":{"q":1}}`,
		noon+"\tinfo\trequest src.addr=10.0.0.1:5 http.status=500 mcp.method=tools/call mcp.target=s mcp.resource.name=t",
		noon+"\tinfo\trequest http.status=200 mcp.method=tools/list mcp.target=s",
	), []string{"s|t|a|ok", "s|t|10.0.0.1|error"}, 1, 1},

	"LiteLLM": {lines(
		`{"id":"1","call_type":"call_mcp_tool","startTime":1787745600.0009,"status":"success","metadata":{"user_api_key_user_email":null,"user_api_key_user_id":"a","mcp_tool_call_metadata":{"name":"t","mcp_server_name":"s","arguments":{"q":1}}}}`,
		`{"id":"2","call_type":"acompletion","startTime":1787745600.0,"status":"success","metadata":{"mcp_tool_call_metadata":null}}`,
	), []string{"s|t|a|ok"}, 1, 1},

	"recorder": {lines(`{"ts":"` + noon + `","server":"s","recorderDropped":3}`), []string{"s|||unknown"}, 0, 0},
}

func TestShapes(t *testing.T) { checkShapes(t, shapeCases) }

func checkShapes(t *testing.T, cases map[string]shapeCase) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			got := read(t, c.log)
			var want []string
			for _, rest := range c.want {
				want = append(want, noon+"|"+rest)
			}
			same(t, got.brief(), want)
			same(t, got.Others, c.others)
			says(t, slices.Concat(got.Warnings, got.Incomplete), "")
			withArgs := slices.DeleteFunc(got.records(), func(r ingest.Record) bool { return r.ArgsHash != hashOf([]byte(`{"q":1}`)).String() })
			same(t, len(withArgs), c.withArgs)
			sameAfterParquet(t, got, ingest.Options{})

			// Any shape works inside a container, with the same hashes.
			inSplunk := read(t, each(strings.Split(strings.TrimSpace(c.log), "\n"), "\n", func(e string) string {
				return `{"preview":false,"result":{"_raw":` + quote(e) + `}}`
			}))
			same(t, inSplunk.records(), got.records())
		})
	}
}

func TestRecorderGapsAreSummed(t *testing.T) {
	gap := `{"ts":"` + noon + `","server":"s","recorderDropped":3}`
	got := read(t, lines(gap, gap), ingest.Options{Set: []ingest.Choice{{Field: "tool", Value: "t"}}})
	same(t, got.Dropped, 6)
	same(t, got.calls[0].Record.Tool, "")
	same(t, got.Whole(), true)
}

func TestOwnArgsHashAndLongFields(t *testing.T) {
	got := read(t, `{"tool":"x`+strings.Repeat("é", 1000)+`","args":{}}`).calls[0].Record
	same(t, got.Tool, "x"+strings.Repeat("é", 511))

	digits := strings.Repeat("a1", 32)
	for own, kept := range map[string]bool{
		digits: true, "0x" + digits: true, "sha256:" + digits: true, digits[:32]: true,
		"sha1:abc": false, "pin=123456": false, "password " + digits: false, "4111111111111111": false,
	} {
		got := read(t, `{"tool":"x","argsHash":"`+own+`"}`).calls[0].Record.ArgsHash
		if kept != (got == own) || !kept && len(got) != len("0x"+digits) {
			t.Errorf("%q is stored as %q", own, got)
		}
	}
}

func options(t *testing.T, maps, sets string) (opts ingest.Options) {
	parse := func(texts string) (all []ingest.Choice) {
		for text := range strings.FieldsSeq(texts) {
			choice, err := ingest.ParseChoice(text)
			if err != nil {
				t.Fatal(err)
			}
			all = append(all, choice)
		}
		return all
	}
	return ingest.Options{Map: parse(maps), Set: parse(sets)}
}

const foreign = `{"when":"2026-08-26 14:00:00","op":{"function":"secret-tool","input":{"secret-key":1}},"who":[{"id":"a"}],"code":0}`

func TestUnrecognisedLogSuggestsAMapping(t *testing.T) {
	got := read(t, lines(foreign))
	says(t, []string{got.Unrecognised}, "keys when, op.function, op.input, who, code")
	says(t, []string{got.Unrecognised}, "--map tool=op.function --map ts=when --map args=op.input;")
	same(t, strings.Contains(got.Unrecognised, "secret"), false)

	says(t, []string{read(t, lines(foreign[:20], foreign)).Unrecognised}, "no tool call among its 2 events")

	known, idle := read(t, plain("t")).Source, read(t, "").Source
	same(t, ingest.CheckRecognised([]ingest.Source{got.Source, idle}) != nil, true)
	same(t, ingest.CheckRecognised([]ingest.Source{got.Source, known}), nil)
	same(t, ingest.CheckRecognised([]ingest.Source{idle}), nil)
}

func TestMapSetAndTimezone(t *testing.T) {
	opts := options(t, "TOOL=op.function ts=when actor=who[0].id args=op.input", "server=given outcome=ok")
	refused(t, input(foreign), opts, "log: line 1: the time \"2026-08-26 14:00:00\" does not say which time zone it is in; name the log's zone with --timezone")
	opts.Timezone = "Europe/Berlin"
	got := read(t, lines(foreign, strings.Replace(plain("t"), `"ok"`, `"error"`, 1)), opts)
	same(t, got.brief(), []string{noon + "|given|secret-tool|a|ok", noon + "|s|t|a|error"})
	same(t, got.calls[0].Origins, event.Origins{Server: event.FromOptions})
	sameAfterParquet(t, got, opts)

	same(t, read(t, splunkRow(`{"tool":"t"}`, noon), options(t, "actor=host", "")).brief(), []string{noon + "|src|t|h|unknown"})
	same(t, read(t, "Report\nwas,wer\nt,a\n", options(t, "tool=was actor=wer", "")).brief(), []string{"||t|a|unknown"})
}

func TestShapesFile(t *testing.T) {
	opts := ingest.Options{Shapes: []string{`{"shapes":[
		{"name":"noise","role":"skip","when":"tool=health"},
		{"name":"batch","each":"rpc","when":["kind=gw","[].method=tools/call"],"set":{"server":"gw"},
		 "map":{"tool":"[].name~^v1/(.*)","actor":["user","ip"]},"outcomes":[{"when":"[].code!=0","is":"error"},{"is":"ok"}]}]}`}}
	got := read(t, lines(plain("health"), plain("t"),
		`{"kind":"gw","ip":"a","rpc":[{"method":"tools/call","name":"v1/x","code":0},{"method":"ping"},{"method":"tools/call","name":"v1/y","code":2}]}`), opts)
	same(t, got.brief(), []string{noon + "|s|t|a|ok", "|gw|x|a|ok", "|gw|y|a|error"})
	sameAfterParquet(t, got, opts)
}

func TestBadOptions(t *testing.T) {
	shapes := func(shape string) ingest.Options {
		return ingest.Options{Shapes: []string{`{"shapes":[` + shape + `]}`}}
	}
	for want, opts := range map[string]ingest.Options{
		"unknown time zone":  {Timezone: "IST"},
		"unknown field":      {Map: []ingest.Choice{{Field: "colour", Value: "x"}}},
		"empty step":         options(t, "tool=a..b", ""),
		"can be set, not ts": options(t, "", "ts=1"),
		"unknown outcome":    options(t, "", "outcome=fine"),
		"needs a selector":   shapes(`{"name":"x"}`),
		"unknown role":       shapes(`{"when":"a","role":"x"}`),
		`"wen"`:              shapes(`{"wen":"a"}`),
		"missing closing":    shapes(`{"when":"a~("}`),
		`is named "nothing"`: shapes(`{"when":"a","like":"nothing"}`),
	} {
		refused(t, input(""), opts, want)
	}
}

func TestOptionsFoldWithoutGrowing(t *testing.T) {
	first, second := options(t, "tool=one", "server=old actor=a"), options(t, "tool=two", "server=new")
	first.Timezone = "UTC"
	folded := second.Over(first)
	same(t, read(t, lines(`{"one":"x"}`, `{"two":"y"}`), folded).brief(), []string{"|new|x|a|unknown", "|new|y|a|unknown"})
	same(t, second.Over(folded), folded)
	same(t, ingest.Options{}.Over(folded), folded)
	same(t, ingest.Options{}.Over(ingest.Options{}).IsZero(), true)

	text, err := json.Marshal(folded)
	same(t, err, nil)
	var again ingest.Options
	same(t, json.Unmarshal(text, &again), nil)
	same(t, again, folded)
}
