package workload

import (
	"fmt"
	"strings"
)

// A population is what the calls of a mix are drawn from. Earlier entries are drawn more often.
type population struct {
	tools          []tool
	actors         []string
	fragments      []string // templates for what stands between the words of a text
	foreignPercent int      // of texts
	shortestResult float64  // bytes
	tailIndex      float64  // the lower, the more results are very long
}

type tool struct{ server, name, args string }

func populationOf(mix Mix) population {
	switch mix {
	case Coding:
		return population{
			tools:          deploy(codingTools),
			actors:         fleet(40, "agent:coder agent:reviewer agent:test-fixer svc:ci svc:release"),
			fragments:      []string{`%w(%w, %n)`, `\n\t%w := %w.%w`, `\"%w\"`, `%w/%w.go:%n`, `%x`, `}\n`},
			foreignPercent: 3, shortestResult: 18, tailIndex: 1.1,
		}
	case Support:
		return population{
			tools:          deploy(supportTools),
			actors:         fleet(500, "agent:helpdesk agent:rückruf agent:受付 svc:billing agent:escalation svc:survey"),
			fragments:      []string{`#%n`, `%n.%n €`, `“%w”`, `%w@%w.example`, `ord_%x`, `\n`},
			foreignPercent: 60, shortestResult: 36, tailIndex: 1.4,
		}
	case Research:
		return population{
			tools:          deploy(researchTools),
			actors:         fleet(120, "agent:analyst agent:調査 svc:digest agent:fact-check agent:bibliothèque"),
			fragments:      []string{`[%n]`, `%n.%n`, `https://%w.example/%x`, `(%w, %n)`, `\n\n`},
			foreignPercent: 30, shortestResult: 34, tailIndex: 1.3,
		}
	}
	return population{
		tools:          deploy(operationsTools),
		actors:         fleet(30, "agent:ops-bot agent:soc-triage svc:scheduler agent:capacity svc:on-call agent:données"),
		fragments:      []string{`%w=%n`, `%i`, `%w-%x`, `%nms`, `\"%w\"`, `\n`},
		foreignPercent: 8, shortestResult: 32, tailIndex: 1.25,
	}
}

// deploy puts each tool on several servers.
func deploy(tools []tool) (all []tool) {
	for _, site := range []string{"prod", "eu", "us", "apac", "staging"} {
		for _, t := range tools {
			all = append(all, tool{t.server + "-" + site, t.name, t.args})
		}
	}
	return all
}

// fleet numbers n instances of each role.
func fleet(n int, roles string) (actors []string) {
	for i := range n {
		for role := range strings.FieldsSeq(roles) {
			actors = append(actors, fmt.Sprintf("%s-%d", role, i+1))
		}
	}
	return actors
}

var operationsTools = []tool{
	{"splunk", "run_query", `{"query":"search index=%w src=%i %t | stats count by %w","earliest":"-%nm"}`},
	{"splunk", "run_saved_search", `{"name":"%w_%w_%w","app":"%w","row_limit":%n}`},
	{"kubernetes", "get_pod_logs", `{"namespace":"%w","pod":"%w-%w-%x","tail":%n,"previous":false}`},
	{"postgres", "query", `{"sql":"SELECT %w, %w FROM %w_%w WHERE %w_id = $1 LIMIT %n","params":["%x"]}`},
	{"metrics", "query_range", `{"expr":"rate(%w_%w_total{job=\"%w\"}[5m])","step":%n,"quantile":0.%n}`},
	{"kubernetes", "list_pods", `{"namespace":"%w","selector":{"app":"%w","tier":"%w"}}`},
	{"pager", "add_note", `{"incident":"INC-%n","note":"%t"}`},
	{"splunk", "get_indexes", `{"filter":"%w*","count":%n}`},
	{"cloud", "describe_instances", `{"ids":["i-%x","i-%x"],"next_token":null}`},
	{"kubernetes", "scale_deployment", `{"namespace":"%w","name":"%w-%w","replicas":%n,"reason":"%t"}`},
	{"postgres", "describe_table", `{"schema":"%w","table":"%w_%w"}`},
	{"cloud", "update_firewall", `{"group":"sg-%x","rules":[{"cidr":"%i/32","port":%n,"allow":true}]}`},
	{"pager", "acknowledge", `{"incident":"INC-%n"}`},
	{"metrics", "silence_alert", `{"alert":"%w_%w","minutes":%n,"comment":"%t"}`},
	{"cloud", "get_object", `{"bucket":"%w-%w","key":"%w/%x/%w.json"}`},
	{"splunk", "get_metadata", `{"type":"hosts","index":"%w"}`},
}

var codingTools = []tool{
	{"files", "read_file", `{"path":"/repo/%w/%w/%w_%w.go","offset":%n,"limit":%n}`},
	{"files", "search", `{"pattern":"func %w\\w+\\(","paths":["%w/","%w/"],"ignore_case":true}`},
	{"files", "edit_file", `{"path":"/repo/%w/%w.go","edits":[{"old":"%t","new":"%t"}]}`},
	{"shell", "run", `{"command":"go test ./%w/... -run %w","timeout":%n,"env":{"SEED":"%x"}}`},
	{"git", "diff", `{"from":"%x","to":"%x","context":3}`},
	{"files", "list_directory", `{"path":"/repo/%w/%w"}`},
	{"git", "commit", `{"message":"%t","files":["%w/%w.go","%w/%w_test.go"]}`},
	{"forge", "comment", `{"repo":"%w/%w","pull":%n,"line":%n,"body":"%t"}`},
	{"files", "write_file", `{"path":"/repo/%w/%w.md","content":"%t\n%t\n"}`},
	{"forge", "get_checks", `{"repo":"%w/%w","sha":"%x%x%x%x"}`},
	{"docs", "fetch", `{"url":"https://%w.example/%w/%w?page=%n"}`},
	{"git", "log", `{"branch":"%w-%w","max_count":%n}`},
}

var supportTools = []tool{
	{"tickets", "get_ticket", `{"id":%n%n,"include":["comments","%w"]}`},
	{"knowledge", "search", `{"query":"%t","top_k":%n,"min_score":0.%n}`},
	{"tickets", "reply", `{"id":%n%n,"body":"%t","public":true}`},
	{"crm", "find_account", `{"email":"%w.%w@%w.example"}`},
	{"billing", "list_invoices", `{"account":"acct_%x","limit":%n}`},
	{"mail", "send", `{"to":["%w@%w.example"],"subject":"%t","body":"%t"}`},
	{"knowledge", "translate", `{"text":"%t","target":"en"}`},
	{"tickets", "set_status", `{"id":%n%n,"status":"%w","tags":[]}`},
	{"billing", "refund", `{"charge":"ch_%x%x","amount":%n.%n,"currency":"EUR","reason":"%t"}`},
	{"crm", "update_account", `{"account":"acct_%x","fields":{"%w":"%t","%w_limit":%n}}`},
}

var researchTools = []tool{
	{"web", "search", `{"q":"%t","page":%n,"safe":true}`},
	{"web", "fetch", `{"url":"https://%w.example/%w/%x","max_chars":%n}`},
	{"warehouse", "query", `{"sql":"SELECT %w, avg(%w) FROM %w GROUP BY 1","timeout_s":%n}`},
	{"papers", "find", `{"title":"%t","years":[%n,%n]}`},
	{"notebook", "run_cell", `{"id":"%x","code":"%w = %w.%w(%n)"}`},
	{"vectors", "nearest", `{"vector":[0.%n,-0.%n,0.%n,0.%n],"k":%n}`},
	{"notes", "append", `{"page":"%w/%w","text":"%t"}`},
	{"papers", "cite", `{"doi":"10.%n/%w.%x","style":"%w"}`},
	{"warehouse", "export", `{"table":"%w_%w","columns":["%w","%w","%w"]}`},
}
