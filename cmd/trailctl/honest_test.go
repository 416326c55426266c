package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"trailctl/reconcile"
)

func shuffled(lines []string) []string {
	lines = slices.Clone(lines)
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(lines), func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
	return lines
}

func reversed(lines []string) []string {
	lines = slices.Clone(lines)
	slices.Reverse(lines)
	return lines
}

// from gives Splunk's rows another source.
func from(source string, rows []string) []string {
	for i := range rows {
		rows[i] = strings.Replace(rows[i], "/var/log/mcp.log", source, 1)
	}
	return rows
}

func opening(server string) []string {
	return []string{
		`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"clientInfo":{"name":"client-of-` + server + `"}}}`,
		`{"jsonrpc":"2.0","id":0,"result":{"protocolVersion":"2025-06-18","capabilities":{},"serverInfo":{"name":"` + server + `"}}}`,
	}
}

// Honest data must exit 0. The calls are a month old, so none may pass for late either.
func TestHonestData(t *testing.T) {
	type story struct {
		nights, logs [][]string
		flags        []string
		intact       int64
	}
	one := func(lines []string) [][]string { return [][]string{lines} }
	for name, tell := range map[string]func(l *lab) story{
		"rows shuffled": func(l *lab) story { return story{one(l.calls(0, 20)), one(shuffled(l.calls(0, 20))), nil, 20} },
		"keys reordered, and spaces added": func(l *lab) story {
			log := l.calls(0, 20)
			for i := range log {
				log[i] = `{ "region" : "\u0065u", ` + swap(l.T, log[i][1:], `,"region":"eu"`, "")
			}
			return story{one(l.calls(0, 20)), one(log), nil, 20}
		},
		"CSV for JSON": func(l *lab) story {
			return story{one(l.splunk(l.calls(0, 20))), one(l.splunkCSV(l.calls(0, 20))), nil, 20}
		},
		"the host's log against Splunk's": func(l *lab) story {
			return story{one(reversed(l.splunk(l.calls(0, 20)))), one(l.calls(0, 20)), nil, 20}
		},
		"the host's JSON-RPC against Splunk's": func(l *lab) story {
			return story{one(reversed(l.splunkRPC(0, 20))), one(append(opening("files"), bareRPC(0, 20)...)), []string{"--calls-only"}, 20}
		},
		"Splunk's JSON-RPC against the host's": func(l *lab) story { return story{one(bareRPC(0, 20)), one(l.splunkRPC(0, 20)), nil, 20} },
		"JSON-RPC shuffled": func(l *lab) story {
			return story{one(l.splunkRPC(0, 20)), one(shuffled(l.splunkRPC(0, 20))), nil, 20}
		},
		"two connections shuffled": func(*lab) story {
			log := slices.Concat(opening("files"), bareRPC(0, 3), opening("mail"), bareRPC(3, 6))
			return story{one(log), one(shuffled(log)), nil, 6}
		},
		"overlapping exports": func(l *lab) story {
			nights := [][]string{l.calls(0, 10), l.calls(5, 15), l.calls(10, 20)}
			return story{nights, nights, nil, 20}
		},
		"overlapping exports against one log": func(l *lab) story {
			return story{[][]string{l.calls(0, 15), l.calls(5, 20), l.calls(5, 20)}, one(l.calls(0, 20)), nil, 20}
		},
		"the host's log and Splunk's together": func(l *lab) story {
			return story{one(l.splunkRPC(0, 20)), [][]string{bareRPC(6, 15), l.splunkRPC(0, 20)}, nil, 20}
		},
		"a log for each server": func(l *lab) story {
			logs := make([][]string, 2)
			for i := range 20 {
				logs[i%2] = append(logs[i%2], l.call(i))
			}
			return story{one(l.calls(0, 20)), append(logs, l.calls(3, 9)), nil, 20}
		},
		"a log for each host, and Splunk's of both": func(l *lab) story {
			rows, logs := l.splunk(l.calls(0, 20)), make([][]string, 2)
			for i := range rows {
				host := i / 2 % 2
				rows[i], logs[host] = swap(l.T, rows[i], "gateway", fmt.Sprint("host-", host)), append(logs[host], l.call(i))
			}
			return story{one(rows), append(logs, rows), nil, 20}
		},
		"one request to two servers at once": func(l *lab) story {
			logs := [][]string{l.splunkRPC(0, 3), from("mail", l.splunkRPC(0, 3))}
			return story{append(logs, slices.Concat(logs...)), logs, []string{"--max-lag", "60d"}, 6} // the second is more history
		},
		"a server's own log, with twins on another server": func(l *lab) story {
			rows := append(l.splunkRPC(0, 3), from("mail", l.splunkRPC(0, 3))...)
			return story{one(rows), one(bareRPC(0, 3)), []string{"--server", "mail"}, 3}
		},
		"a night of pings": func(l *lab) story {
			var pings []string
			for i, event := range append(opening("files"), `{"jsonrpc":"2.0","id":7,"method":"ping"}`, `{"jsonrpc":"2.0","id":7,"result":{}}`) {
				pings = append(pings, splunkRow(event, l.at(10+i)))
			}
			return story{[][]string{l.splunkRPC(0, 5), pings}, [][]string{l.splunkRPC(0, 5), pings[:3], pings[3:]}, nil, 5}
		},
		"a misdated call, and then more history": func(l *lab) story {
			nights := [][]string{append(l.calls(0, 5), l.call(400_000_000)), l.calls(5, 9)}
			return story{nights, one(slices.Concat(nights...)), nil, 10}
		},
		"identical twins": func(l *lab) story {
			log := slices.Concat(l.calls(0, 5), l.calls(4, 5), l.calls(4, 9))
			return story{[][]string{log[:6], log[3:]}, [][]string{log, log}, nil, 11}
		},
		"a call cut in two": func(l *lab) story {
			rows := l.splunkRPC(0, 10)
			return story{[][]string{rows[:9], rows[9:]}, one(rows), nil, 10}
		},
		"a call cut in two, and then exported whole": func(l *lab) story {
			rows := l.splunkRPC(0, 10)
			return story{[][]string{rows[:9], rows[4:]}, one(rows), nil, 10}
		},
		"a whole call, cut in two by the investigator": func(l *lab) story {
			rows := l.splunkRPC(0, 10)
			return story{one(rows), [][]string{rows[9:], rows[:9]}, nil, 10}
		},
		"a ping cut in two": func(l *lab) story {
			ping := []string{
				splunkRow(`{"jsonrpc":"2.0","id":77,"method":"ping"}`, l.at(5)),
				splunkRow(`{"jsonrpc":"2.0","id":77,"error":{"code":-32601,"message":"no"}}`, l.at(6)),
			}
			first, second := append(l.splunkRPC(0, 5), ping[0]), append(ping[1:], l.splunkRPC(7, 10)...)
			return story{[][]string{first, second}, one(slices.Concat(first, second)), nil, 8}
		},
		"a growing log with no times": func(*lab) story {
			log := bareRPC(0, 10)
			return story{[][]string{log[:6], log[:9], log, log}, one(log), nil, 10}
		},
		"older history after newer": func(l *lab) story {
			return story{[][]string{l.calls(10, 20), l.calls(0, 10)}, one(l.calls(0, 20)), nil, 20}
		},
		"an idle night": func(l *lab) story {
			return story{[][]string{l.calls(0, 5), {`{"preview":false,"lastrow":true}`}, l.calls(5, 9)}, one(l.calls(0, 9)), nil, 9}
		},
		"a scope by time": func(l *lab) story {
			return story{one(l.calls(0, 20)), one(l.calls(3, 12)), []string{"--since", stamp(l.at(5)), "--until", stamp(l.at(12))}, 7}
		},
		"a scope that ends between a request and its response": func(l *lab) story {
			rows := l.splunkRPC(0, 10)
			return story{one(rows), one(rows[:9]), []string{"--until", stamp(l.at(4).Add(1e8))}, 5}
		},
		"a scope by server": func(l *lab) story {
			log := slices.DeleteFunc(l.calls(0, 20), func(line string) bool { return strings.Contains(line, "server-0") })
			return story{one(l.calls(0, 20)), one(append(log, l.call(30))), []string{"--server", "server-1"}, 10}
		},
		"no log": func(l *lab) story { return story{one(l.calls(0, 20)), nil, nil, 20} },
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			l.start = l.start.AddDate(0, -1, 0)
			s := tell(l)
			for _, night := range s.nights {
				l.backfill(night)
			}
			args := append([]string{"reconcile", "--vault", "vault", "--trail", l.trail, "--summary", "summary.json"}, s.flags...)
			for i, log := range s.logs {
				args = append(args, l.write(fmt.Sprint("log-", i), log))
			}
			l.expect(0, nil, args...)
			type summary struct {
				Totals reconcile.Totals `json:"totals"`
			}
			if got := decodeJSON[summary](l, l.read("summary.json")).Totals; got != (reconcile.Totals{Intact: s.intact}) {
				t.Errorf("totals %+v, want %d intact", got, s.intact)
			}
		})
	}
}

func TestCheckingNothingIsNeverClean(t *testing.T) {
	l := newLab(t)
	l.reconcile(3, nil, nil)
	l.backfill(l.calls(0, 5))
	l.reconcile(3, nil, l.calls(0, 5), "--since", stamp(l.at(100)))
	l.reconcile(3, nil, l.calls(0, 5), "--server", "server-0", "--server", "mistyped")
	l.reconcile(1, append(each("missing", 0, 5), "uncovered"), []string{`{"level":"info","msg":"the wrong file"}`})
}

func TestAFreshCopyOfALogWithNoLastLineEnding(t *testing.T) {
	l := newLab(t)
	text, old := []byte("ts,server,tool\n"+stamp(l.at(0))+",files,read\n"+stamp(l.at(1))+",files,write"), time.Now().Add(-time.Hour)
	l.check(cmp.Or(os.WriteFile(l.path("old.csv"), text, 0o600), os.Chtimes(l.path("old.csv"), old, old), os.WriteFile(l.path("copy.csv"), text, 0o600)))
	l.must(0, "backfill", "--vault", "vault", "--checkpoint-only", "old.csv")
	l.expect(0, nil, "reconcile", "--vault", "vault", "--trail", l.trail, "copy.csv")
}
