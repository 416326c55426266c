package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// layers go from the leaves to the command. A package imports only from layers before its own.
// One that lies inside another, as under ingest/internal, is a part of it.
var layers = [][]string{
	{"commit", "seal", "internal/instant", "internal/jsontree", "internal/disk", "internal/lines", "internal/listen", "internal/narrow",
		"internal/parallel",
		"internal/safeparquet", "internal/spool", "internal/terminal", "internal/version", "benchmarks/workload"},
	{"internal/event", "internal/keyfile", "internal/lemma"},
	{"ingest", "internal/match", "internal/registry"},
	{"internal/trail", "internal/recorder", "internal/splunk"},
	{"internal/vault", "internal/tail"},
	{"internal/join"},
	{"internal/compare", "internal/order", "register"},
	{"internal/replica"},
	{"pipeline", "reconcile"},
	{"internal/output", "internal/metrics", "internal/bench"},
	{"internal/report"},
	{"cmd/trailctl"},
}

func TestImportsPointOneWay(t *testing.T) {
	listing, err := exec.Command("go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	placeOf := func(path string) (layer int, owner string) {
		for layer, names := range layers {
			if i := slices.IndexFunc(names, func(name string) bool { return strings.HasPrefix(path+"/", "trailctl/"+name+"/") }); i >= 0 {
				return layer, names[i]
			}
		}
		t.Fatalf("%s has no layer", path)
		return 0, ""
	}
	for line := range strings.Lines(string(listing)) {
		if !strings.HasPrefix(line, "trailctl/") {
			continue
		}
		paths := slices.DeleteFunc(strings.Fields(line), func(path string) bool { return !strings.HasPrefix(path, "trailctl/") })
		ours, owner := placeOf(paths[0])
		for _, imported := range paths[1:] {
			if theirs, theirOwner := placeOf(imported); theirs >= ours && theirOwner != owner {
				t.Errorf("%s imports %s", paths[0], imported)
			}
		}
	}
}
