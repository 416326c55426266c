package reconcile

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// A Share is how many findings have one name. The name is empty where the log gives none.
type Share struct {
	Name     string `json:"name"`
	Findings int64  `json:"findings"`
}

// Shares divides some findings by name, the largest share first.
type Shares struct {
	Largest []Share `json:"largest"`
	Rest    int64   `json:"rest"` // findings with other names
}

// Only returns the name that all of the findings have, if there is one.
func (s Shares) Only() (name string, ok bool) {
	if len(s.Largest) != 1 || s.Rest > 0 {
		return "", false
	}
	return s.Largest[0].Name, true
}

const (
	countedNames = 64
	listedShares = 5
)

// counts counts findings by name, in bounded memory. Each count that it keeps is exact:
// once one name has been counted under rest, every new name is.
type counts struct {
	byName map[string]int64
	rest   int64
}

func (c *counts) add(name string, n int64) {
	if c.byName == nil {
		c.byName = map[string]int64{}
	}
	if _, known := c.byName[name]; known || c.rest == 0 && len(c.byName) < countedNames {
		c.byName[strings.Clone(name)] += n // or it would keep its whole column in memory
	} else {
		c.rest += n
	}
}

func (c *counts) join(other *counts) {
	for _, name := range slices.Sorted(maps.Keys(other.byName)) {
		c.add(name, other.byName[name])
	}
	c.rest += other.rest
	for name, n := range c.byName {
		if _, known := other.byName[name]; !known && other.rest > 0 { // some of that rest may have this name
			c.rest += n
			delete(c.byName, name)
		}
	}
}

func (c *counts) shares() Shares {
	s := Shares{Rest: c.rest}
	for name, n := range c.byName {
		s.Largest = append(s.Largest, Share{name, n})
	}
	slices.SortFunc(s.Largest, func(a, b Share) int { return cmp.Or(cmp.Compare(b.Findings, a.Findings), cmp.Compare(a.Name, b.Name)) })
	listed := min(len(s.Largest), listedShares)
	for _, share := range s.Largest[listed:] {
		s.Rest += share.Findings
	}
	s.Largest = s.Largest[:listed]
	return s
}
