package shape

import (
	"bytes"
	"errors"
)

// A ruleText is an outcome rule as a shapes file has it.
type ruleText struct {
	When list   `json:"when"`
	Is   string `json:"is"`
}

type rule struct {
	when    []condition
	outcome string
}

// replyRules find, in a JSON-RPC response or a bare result, what speaks against a gateway's success.
var replyRules = []ruleText{
	{list{"[].error"}, "error"},
	{list{"[].isError|[].result.isError=true"}, "error"},
	{list{"[].resultType|[].result.resultType=input_required|task"}, "unknown"},
	{list{"[].task.taskId|[].result.task.taskId"}, "unknown"},
}

func (s *Set) compileRules(texts []ruleText) (rules []rule, _ error) {
	for _, text := range texts {
		when, err := compileAll(text.When, s.compileCondition)
		if err = errors.Join(err, CheckConstant(Outcome, text.Is)); err != nil {
			return nil, err
		}
		rules = append(rules, rule{when, text.Is})
	}
	return rules, nil
}

// Outcome returns ok, error, denied or unknown, or "" if the event does not say.
// A stated failure stands, and so does what --map finds in a built-in shape.
// Otherwise the shape's rules, and then the reply, come before a stated success.
func (found Match) Outcome() string {
	outcome := outcomeOf(found.Text(Outcome))
	if outcome == "error" || outcome == "denied" || found.builtin && found.IsMapped(Outcome) {
		return outcome
	}
	m, replies := found.m, found.paths[Reply]
	outcome = m.firstRule(found.outcomes, outcome)
	for i := 0; i < len(replies) && outcome != "error" && outcome != "denied"; i++ {
		m.element = found.element
		m.element = m.find(&replies[i])
		outcome = m.firstRule(m.set.replies, outcome)
	}
	return outcome
}

func (m *Matcher) firstRule(rules []rule, otherwise string) string {
	for i := range rules {
		if m.holds(rules[i].when) {
			return rules[i].outcome
		}
	}
	return otherwise
}

func outcomeOf(word []byte) string {
	if word = bytes.Trim(word, " ."); len(word) == 0 {
		return ""
	}
	if status, _, _ := bytes.Cut(word, []byte(" ")); len(status) == 3 && status[1]-'0' <= 9 && status[2]-'0' <= 9 {
		switch {
		case string(status) == "401" || string(status) == "403":
			return "denied"
		case status[0] == '2':
			return "ok"
		case status[0] == '4' || status[0] == '5':
			return "error"
		}
	}
	switch string(appendFolded(make([]byte, 0, 32), word[:min(len(word), 32)])) {
	case "ok", "success", "successful", "succeeded", "completed", "complete", "done", "true":
		return "ok"
	case "error", "err", "errored", "failure", "failed", "fail", "false", "timeout", "timedout", "exception", "applicationerror", "toolerror":
		return "error"
	case "denied", "deny", "forbidden", "unauthorized", "unauthorised", "rejected", "reject", "blocked", "refused", "permissiondenied", "accessdenied":
		return "denied"
	}
	return "unknown"
}
