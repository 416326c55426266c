package main

import (
	"os"
	"strings"
	"testing"
)

func TestSearchesAndProofsHonourOrders(t *testing.T) {
	l := newHeldLab(t)
	l.check(os.Rename(l.path("holder.key"), l.path("vault.key")))
	l.registry.SetTime(l.at(100))
	l.backfill(l.calls(0, 3))
	l.registry.SetTime(l.at(7000))
	l.backfill(l.calls(3, 6))
	l.backfill(l.calls(6, 9))
	l.order(0, "erase", "--key", "vault.key", "--match", "secret-4", "--yes")
	l.says(l.search(0, found(0, 1, 2, 3, 5, 6, 7, 8), "--match", "secret", "--key", "vault.key").stderr, "Erased by an order")
	l.says(l.bothSay(3, "erased", l.prove(3, 3, 8, "--actor", "agent:1")), "erased: 1")
	if strings.Contains(l.recovered(), "tool-4") {
		t.Error("an erased call is recovered")
	}
	l.order(0, "prune", "--key", "vault.key", "--keep", "1h", "--yes")
	l.backfill(l.calls(9, 10))
	l.says(l.search(0, found(3, 5, 6, 7, 8, 9)).stderr, "pruned")
	l.search(3, found(3), "--until", stamp(l.at(4)))
	l.says(l.bothSay(3, "pruned", l.prove(3, 0, 2)), "pruned")
	l.bothSay(0, "after", l.prove(0, 6, 9, "--actor", "agent:1"))
	l.recovered()
}
