package main

import (
	"fmt"
	"slices"
	"testing"
)

func TestATasksResultIsJudgedWithTheCalls(t *testing.T) {
	l := newLab(t)
	var log []string
	for i, message := range []string{
		`"id":1,"method":"tools/call","params":{"name":"copy"}`,
		`"id":1,"result":{"task":{"taskId":"k","status":"working"}}`,
		`"id":2,"method":"tasks/result","params":{"taskId":"k"}`,
		`"id":2,"result":{"content":[{"text":"40 files"}],"_meta":{"io.modelcontextprotocol/related-task":{"taskId":"k"}}}`,
	} {
		log = append(log, fmt.Sprintf(`%s {"jsonrpc":"2.0",%s}`, stamp(l.at(i)), message))
	}
	l.backfill(log)
	l.reconcile(0, nil, log, "--calls-only")
	l.reconcile(0, nil, slices.Delete(slices.Clone(log), 2, 3), "--calls-only")
	l.reconcile(3, []string{"unverified"}, log[:3], "--calls-only")
	log[3] = swap(t, log[3], "40 files", "4 files")
	l.reconcile(1, []string{"modified resultHash"}, log, "--calls-only")
}
