package container

import (
	"slices"

	"trailctl/internal/jsontree"
)

// dropFrom opens v without the fields that --drop names. If v has none, it does nothing and returns false.
func (o *Opener) dropFrom(v jsontree.Value) bool {
	text := v.Raw()
	for _, p := range o.Rules.drop {
		var tree jsontree.Tree
		if p.in(v).Exists() && tree.ParseAll(text) == nil {
			text = without(tree.Root(), p)
		}
	}
	if len(text) == len(v.Raw()) {
		return false
	}
	defer o.leave(o.enter(v.Raw()))
	o.text(text)
	return true
}

// without returns an object's text less the member at a path, and otherwise as it was.
func without(root jsontree.Value, p path) []byte {
	text, parent := root.Raw(), p[:len(p)-1].in(root)
	pastBrace := parent.Offset() - root.Offset() + 1
	from := pastBrace // then the end of each member that is kept
	for member := range parent.Children() {
		end := member.Offset() - root.Offset() + len(member.Raw())
		if parent.Kind() != jsontree.Object || string(member.Key()) != p[len(p)-1] {
			from = end
			continue
		}
		if next := jsontree.SkipSpace(text, end); from == pastBrace && text[next] == ',' { // a first member takes the comma after it
			end = next + 1
		}
		return slices.Concat(text[:from], text[end:])
	}
	return text
}
