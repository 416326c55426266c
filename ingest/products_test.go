package ingest_test

import (
	"fmt"
	"strings"
	"testing"

	"trailctl/ingest"
	"trailctl/internal/event"
)

const (
	failedResult = `{"content":[],"isError":true}`
	failedReply  = `{"jsonrpc":"2.0","id":1,"result":` + failedResult + `}`
)

// events writes a line for each text, with that text in place of the form's %s and with noon for NOON.
func events(form string, texts ...string) (log string) {
	for _, text := range texts {
		log += lines(strings.NewReplacer("NOON", noon, "MILLIS", "1787745600000").Replace(fmt.Sprintf(form, text)))
	}
	return log
}

func span(name string, pairs ...string) string {
	return `{"spanId":"2","parentSpanId":"1","name":"` + name + `","startTimeUnixNano":"1787745600000000000",` + attributes(pairs...) + `}`
}

func TestSuccessDoesNotHideAFailure(t *testing.T) {
	stream := func(message string) string {
		return quote("id: 1\r\ndata: {\"method\":\"notifications/progress\"}\r\n\r\nevent: message\r\ndata: " + message + "\r\n\r\n")
	}
	checkShapes(t, map[string]shapeCase{
		"plain": {events(`{"ts":"NOON","tool":"t",%s}`,
			`"outcome":"ok","isError":true`, `"outcome":"ok","error":"full"`, `"status":200,"success":false`,
			`"outcome":"ok","status_code":403`, `"outcome":"ok","error":null,"result":false`,
		), []string{"|t||error", "|t||error", "|t||error", "|t||denied", "|t||ok"}, 0, 0},

		"ToolHive": {events(`{"logged_at":"NOON","audit_id":"1","type":"mcp_tool_call","outcome":"success","target":{"name":"t"},"data":{"response":%s}}`,
			failedReply, stream(failedReply), stream(bareError), stream(response(1, "isError")), `{"result":{"task":{"taskId":"k"}}}`,
		), []string{"|t||error", "|t||error", "|t||error", "|t||ok", "|t||unknown"}, 0, 0},

		"agentgateway": {events("NOON\tinfo\trequest src.addr=[::1]:80 http.status=200 mcp.method.name=tools/call gen_ai.tool.name=t %s",
			"mcp.error.code=-32000", `error="mcp: mcpGuardrails rejected: no"`, "duration=1ms",
		), []string{"|t|::1|error", "|t|::1|denied", "|t|::1|ok"}, 0, 0},

		"spans": {lines(
			span("tools/call t", "mcp.method.name", "tools/call", "http.response.status_code", "401"),
			span("tools/call t", "mcp.method.name", "tools/call", "http.response.status_code", "429"),
			span("tools/call t", "mcp.method.name", "tools/call", "http.status", "200", "mcp.error.code", "-32000"),
			span("tools/call t", "mcp.method.name", "tools/call", "rpc.response.status_code", "-32602"),
		), []string{"|t||denied", "|t||error", "|t||error", "|t||error"}, 0, 0},
	})
}

func TestGatewaysAndServers(t *testing.T) {
	checkShapes(t, map[string]shapeCase{
		"Kong": {events(`{"started_at":MILLIS,"service":{"name":"s"},"consumer":{"username":"a"},"response":{"status":200},"ai":{"mcp":{%s}}}`,
			`"rpc":[{"method":"ping"},{"method":"tools/call","tool_name":"t","payload":{"request":`+quote(request(1, "t"))+`}},{"method":"tools/call","tool_name":"u","payload":{"response":`+quote(failedReply)+`}}]`,
			`"audit":[{"action":"deny","primitive":"tool","primitive_name":"v","consumer":{"name":"group"}}]`,
			`"rpc":[{"method":"tools/list"}],"audit":[{"action":"deny","primitive":"tool","primitive_name":"v"}]`,
		), []string{"s|t|a|ok", "s|u|a|error", "s|v|a|denied"}, 1, 1},

		"Envoy": {events(`{"start_time":"NOON","method":"POST","mcp.provider.name":"s",%s}`,
			`"mcp.method.name":"tools/call","mcp.tool.name":"t","response_code":502`, `"mcp.method.name":"ping","response_code":200`,
		), []string{"s|t||error"}, 0, 1},

		"Kuadrant": {events(`{"timestamp":"NOON","response_code":200,"mcp_server_name":"s","mcp_user_id":"-",%s}`,
			`"mcp_method":"tools/call","mcp_tool_name":"t"`, `"mcp_method":"tools/list","mcp_tool_name":"-"`,
		) + lines(`time=`+noon+` msg="tool call" audit=true user=a tool=t server=s status=200`), []string{"s|t||ok"}, 0, 2},

		"Cloudflare": {events(`{"Datetime":"NOON","PortalID":"p","ServerID":"s","UserEmail":"a",%s}`,
			`"Method":"tools/call","ToolCallName":"t","Success":true,"Error":""`, `"Method":"tools/call","ToolCallName":"t","Success":false`,
		), []string{"s|t|a|ok", "s|t|a|error"}, 0, 0},

		"ContextForge": {events(`{"@timestamp":"NOON","resource_action":"invoke","user_id":"a","custom_fields":{"tool_name":"t"},"message":"Tool 't' %s"}`,
			"invoked successfully", "invocation failed",
		) + lines(span("tool.invoke", "tool.name", "u", "success", "true"), span("tool.lookup", "tool.name", "u")),
			[]string{"|t|a|ok", "|t|a|error", "|u||ok"}, 0, 1},

		"AgentCore": {events(`{"resource_arn":"arn:aws:bedrock-agentcore:r:1:gateway/s","event_timestamp":MILLIS,%s}`,
			`"request_id":"A","body":{"requestBody":"{id=1, jsonrpc=2.0, method=tools/call, params={name=t, arguments={params={name=fake}}}}"}`,
			`"request_id":"A","body":{"log":"Executing tool t"}`,
			`"request_id":"A","body":{"responseBody":"{jsonrpc=2.0, id=1, result={isError=true, content=[{text=result={isError=false}}]}}"}`,
			`"request_id":"B","body":{"requestBody":"{id=1, jsonrpc=2.0, method=tools/call, params={name=u}}"}`,
			`"request_id":"B","body":{"responseBody":"{jsonrpc=2.0, id=1, result={isError=false, content=[{text=a, isError=true}]}}"}`,
		), []string{"s|t||error", "s|u||ok"}, 0, 1},

		"CloudTrail": {events(`{"eventTime":"NOON","eventName":"InvokeGateway","additionalEventData":{"jwt":{"claims":{"sub":"a"}}},"requestParameters":{"body":`+
			request(1, "t")+`},"responseElements":{"statusCode":200,"body":%s}}`, response(1, "r"), failedReply,
		), []string{"|t|a|ok", "|t|a|error"}, 0, 0},

		"OpenSearch": {events(`{"timestamp":"NOON","logger":"mcp_server_opensearch.x","tool_name":"t","status":"error","event_type":"%s"}`,
			"tool_error", "tool_execution"), []string{"|t||error"}, 0, 1},
		"Microsoft 365": {events(`{"timestamp":"NOON","stream":"audit","service":"s","message":{"tool":"t","user_principal_name":"a","status":"%s"}}`,
			"success", "denied"), []string{"s|t|a|ok", "s|t|a|denied"}, 0, 0},
		"n8n": {events(`{"ts":"NOON","eventName":"n8n.audit.mcp.%s","payload":{"toolName":"t","userId":"a","status":"success"}}`,
			"tool.called", "oauth.completed"), []string{"|t|a|ok"}, 0, 1},
	})
}

func TestClients(t *testing.T) {
	checkShapes(t, map[string]shapeCase{
		"Codex and Gemini": {events(`{"event.timestamp":"NOON","user.email":"a","success":"true",%s}`,
			`"event.name":"codex.tool_result","mcp_server":"s","tool_name":"t","arguments":"{\"q\":1}"`,
			`"event.name":"codex.tool_result","mcp_server":"","tool_name":"shell"`,
			`"event.name":"gemini_cli.tool_call","tool_type":"mcp","mcp_server_name":"s","function_name":"u","function_args":"{\"q\":1}","decision":"reject"`,
			`"event.name":"gemini_cli.tool_call","tool_type":"native","function_name":"glob"`,
		), []string{"s|t|a|ok", "s|u|a|denied"}, 2, 2},

		"Codex rollout": {events(`{"timestamp":"NOON","type":"event_msg","payload":{%s}}`,
			`"type":"mcp_tool_call_end","invocation":{"server":"s","tool":"t","arguments":{"q":1}},"result":{"Ok":{"content":[]}}`,
			`"type":"mcp_tool_call_end","invocation":{"server":"s","tool":"t"},"result":{"Ok":`+failedResult+`}`,
			`"type":"item_completed","item":{"type":"McpToolCall","server":"s","tool":"u","status":"completed","result":`+failedResult+`}`,
			`"type":"function_call","name":"t"`,
		), []string{"s|t||ok", "s|t||error", "s|u||error"}, 1, 1},

		"Claude Code MCP log": {events(`{"timestamp":"NOON","sessionId":"1","debug":"%s"}`,
			"Calling MCP tool: t", "Calling MCP tool: u", "Tool 't' failed after 1s: completed successfully in", "Tool 'u' completed successfully in 1s", "Connection closed",
		), []string{"|t||error", "|u||ok"}, 0, 1},

		"VS Code": {events("NOON [debug] %s",
			"[editor -> server] "+request(1, "t"), "[server stderr] "+request(1, "t"), "[server stderr] tool=t",
			"[Server Says] "+ping, "[Client Says] "+bareError, "[server -> editor] "+response(1, "r"),
		), []string{"|t||ok"}, 1, 4},

		"GenAI span": {lines(span("execute_tool t", "gen_ai.operation.name", "execute_tool", "gen_ai.tool.call.arguments", `{"q":1}`), span("chat", "gen_ai.operation.name", "chat")),
			[]string{"|t||ok"}, 1, 1},

		"an event that is not Claude Code's": {events(`{"ts":"NOON","event.name":"used","session.id":"1",%s}`, `"tool_name":"t"`, `"page":1`), []string{"|t||unknown"}, 0, 1},
	})
}

func TestJSONAfterAPrefix(t *testing.T) {
	checkShapes(t, map[string]shapeCase{
		"a batch": {events("NOON [wire] %s", "[ "+request(1, "t")+", 7, {}, "+request(2, "u")+"]", "["+response(2, "r")+","+failedReply+"]"),
			[]string{"|u||ok", "|t||error"}, 2, 0},
		"Python's numbers": {events(`%s{"ts":"NOON","low":-Infinity,"tool":"NaN \" NaN","mean":[NaN],"args":{"q":1},"outcome":"ok"}`, "", "audit: "),
			[]string{`|NaN " NaN||ok`, `|NaN " NaN||ok`}, 2, 0},
	})
	tooMany := read(t, lines("in: ["+strings.Repeat(request(1, "t")+",", ingest.MaxCallsPerEvent)+request(1, "t")+"]"))
	says(t, tooMany.Incomplete, "more than the limit")
	same(t, read(t, lines("in: ["+request(1, "t")+","+request(2, "u")[:40])).Unreadable, 1)
}

func TestACallLoggedSeveralTimesCountsOnce(t *testing.T) {
	hook := func(id, name string) string {
		return `"tool_use_id":"` + id + `","tool_name":"mcp__s__` + id + `","hook_event_name":"` + name + `"`
	}
	use := func(tool string) string {
		return `{"type":"tool_use","id":"A","name":"mcp__s__` + tool + `","input":{}}`
	}
	const result = `{"type":"tool_result","tool_use_id":"A"}`
	for name, c := range map[string]struct {
		log    string
		want   map[string]ingest.Outcome
		others int64
	}{
		"hooks": {events(`{"session_id":"1",%s}`, hook("a", "PreToolUse"), hook("a", "PostToolUse"), hook("b", "PostToolUse"),
			hook("c", "PreToolUse"), hook("c", "PostToolUseFailure"), hook("d", "PreToolUse"), `"hook_event_name":"PreToolUse","tool_name":"Read"`,
		), map[string]ingest.Outcome{"a": "ok", "b": "ok", "c": "error", "d": "unknown"}, 1},

		"a replayed transcript": {events(`{"timestamp":"NOON","cwd":"/1","message":{"content":[%s]}}`, use("a"), result) +
			events(`{"timestamp":"NOON","cwd":"/2","message":{"content":[%s]}}`, use("a"), result),
			map[string]ingest.Outcome{"a": "ok"}, 2},
		"a used id hides nothing": {events(`{"timestamp":"NOON","message":{"content":[%s]}}`, use("a"), use("b")),
			map[string]ingest.Outcome{"a": "unknown", "b": "unknown"}, 0},

		"Splunk MCP Server": {events(`{"time":"NOON","logger":"l","rpc_method":"tools/call","operation_phase":"end","status":200,%s}`,
			`"request_id":"1","tool_name":"a","message":"Formatting error result for RPC 1"`,
			`"request_id":"1","tool_name":"a","message":"Operation completed"`,
			`"request_id":"1","tool_name":"a","message":"Response sent, status=200"`,
			`"request_id":"2","tool_name":"b","message":"Executing SPL query: Formatting error result"`,
			`"request_id":"2","tool_name":"b","message":"Response sent, status=200"`,
		), map[string]ingest.Outcome{"a": "error", "b": "ok"}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			rows := strings.Split(strings.TrimSpace(c.log), "\n")
			for _, log := range [][]string{rows, backward(rows)} {
				got, outcomes := read(t, lines(log...)), map[string]ingest.Outcome{}
				for _, r := range got.records() {
					outcomes[r.Tool] = r.Outcome
				}
				same(t, outcomes, c.want)
				same(t, [2]int64{got.Calls, got.Others}, [2]int64{int64(len(c.want)), c.others})
				sameAfterParquet(t, got, ingest.Options{})
			}
		})
	}
}

func TestTasks(t *testing.T) {
	const (
		oldHandle = `"id":1,"result":{"task":{"taskId":"k","status":"working"}}`
		handle    = `"id":1,"result":{"resultType":"task","taskId":"k","status":"working"}`
		fetch     = `"id":2,"method":"tasks/result","params":{"taskId":"k"}`
		poll      = `"id":2,"method":"tasks/get","params":{"taskId":"k"}`
		state     = `{"taskId":"k","createdAt":"NOON","status":`
	)
	for name, c := range map[string]struct {
		later []string
		want  []string
	}{
		"fetched":        {[]string{oldHandle, fetch, `"id":2,"result":{"content":[],"_meta":{"io.modelcontextprotocol/related-task":{"taskId":"k"}}}`}, []string{"k ok"}},
		"fetch fails":    {[]string{oldHandle, fetch, `"id":2,"error":{"code":-32603}`}, []string{"k error"}},
		"still working":  {[]string{handle, poll, `"id":2,"result":` + state + `"working"}`}, nil},
		"polled":         {[]string{handle, poll, `"id":2,"result":` + state + `"completed","result":{"content":[]}}`}, []string{"k ok"}},
		"the tool fails": {[]string{handle, poll, `"id":2,"result":` + state + `"completed","result":` + failedResult + `}`}, []string{"k error"}},
		"announced":      {[]string{handle, `"method":"notifications/tasks","params":` + state + `"failed","error":{"code":1}}`}, []string{"k error"}},
	} {
		t.Run(name, func(t *testing.T) {
			got := read(t, lines(noon+" "+request(1, "t"))+events(`NOON {"jsonrpc":"2.0",%s}`, c.later...))
			same(t, got.brief(), []string{noon + "||t||unknown"})
			same(t, got.calls[0].ID, "k")
			var results []string
			for _, other := range got.others {
				if other.Role == event.LoneResponse {
					same(t, other.Method, event.TaskResult)
					results = append(results, other.ID+" "+string(other.Record.Outcome))
				}
			}
			same(t, results, c.want)
			sameAfterParquet(t, got, ingest.Options{})
		})
	}
}

func TestAStatelessServerNamesItselfInEachResult(t *testing.T) {
	from := func(id, server string) string {
		return `{"jsonrpc":"2.0","id":` + id + `,"result":{"content":[],"resultType":"complete","_meta":{"io.modelcontextprotocol/serverInfo":{"name":"` + server + `"}}}}`
	}
	log := []string{request(2, "a"), from("2", "one"), request(3, "b"), from("3", "two"), request(1, "c"), bareError}
	got := read(t, lines(log...))
	same(t, got.brief(), []string{"|one|a||ok", "|two|b||ok", "|two|c||error"})
	sameAfterParquet(t, got, ingest.Options{})
	same(t, read(t, lines(timed(log)...)).calls[1].Record.Server, "src")
}

func TestMapOutranksBuiltInRules(t *testing.T) {
	for _, c := range []struct {
		maps, log string
		want      []string
	}{
		{"tool=used", `{"event.name":"x","session.id":"1","used":"t"}`, []string{"||t||unknown"}},
		{"tool=used", `{"id":1,"result":{"content":[]},"used":"t"}`, []string{"||t||unknown"}},
		{"tool=params.name", lines(`{"jsonrpc":"2.0","id":1,"method":"tools/run","params":{"name":"t"}}`, response(1, "r")), []string{"||t||ok"}},
		{"tool=params.name", lines(`{"jsonrpc":"2.0","id":1,"method":"prompts/get","params":{"name":"p"}}`, emptyResult), nil},
		{"outcome=verdict", lines(`{"tool":"t","verdict":"ok","error":"retried"}`, `{"tool":"t","error":"full"}`), []string{"||t||ok", "||t||error"}},
		{"outcome=verdict", span("tools/call t", "mcp.method.name", "tools/call", "verdict", "queued"), []string{noon + "||t||unknown"}},
	} {
		opts := options(t, c.maps, "")
		got := read(t, c.log, opts)
		same(t, got.brief(), c.want)
		sameAfterParquet(t, got, opts)
	}
	got := read(t, `{"tool":"t","in":{"q":1},"argsHash":"`+strings.Repeat("a", 64)+`"}`, options(t, "args=in", ""))
	same(t, got.calls[0].Record.ArgsHash, hashOf([]byte(`{"q":1}`)).String())
}

func TestAQuietLogOfAKnownProductIsIdle(t *testing.T) {
	for log, idle := range map[string]bool{
		lines(noon+" [s] [info] Initializing server... { metadata: undefined }", "ready"): true,
		lines(noon+" [s] [info] Message from client: "+ping, "ready"):                     true,
		lines(noon + " [warning] [server stderr] ready"):                                  true,
		lines(claudeCode("event.name", "user_prompt")):                                    true,
		lines(`{"audit_id":"1","type":"mcp_initialize"}`):                                 true,
		lines(noon + " [s] [info] ready"):                                                 false,
		lines(`{"event.name":"login","session.id":"1"}`):                                  false,
		lines(ping, foreign): false,
	} {
		if got := read(t, log); got.Idle != idle || got.Calls != 0 || idle && strings.Contains(got.Unrecognised, "--map") {
			t.Errorf("%s: idle is %v: %s", log, got.Idle, got.Unrecognised)
		}
		inCRI := ""
		for line := range strings.Lines(log) {
			inCRI += noon + " stdout F " + line
		}
		if got := read(t, inCRI); got.Idle != idle {
			t.Errorf("%s: idle is %v: %s", inCRI, got.Idle, got.Unrecognised)
		}
	}
}

func TestOnlyAGoodGuessIsSuggested(t *testing.T) {
	for log, want := range map[string]string{
		`{"name":"web","method":"GET","action":"login","hostname":"h"}`:                 "",
		`{"toolchain":"go","tool_version":"v1","functions":3}`:                          "",
		`{"uptime":"3 days","call":{"functionName":"f"},"user_agent":"curl"}`:           "--map tool=call.functionName",
		`{"loggedAt":"` + noon + `","action":"f","params":{},"callerId":"a","date":""}`: "--map tool=action --map ts=loggedAt --map actor=callerId --map args=params",
	} {
		_, flags, _ := strings.Cut(read(t, lines(log)).Unrecognised, "for example with ")
		same(t, strings.TrimSuffix(flags, "; see docs/mapping.md"), want)
	}
}
