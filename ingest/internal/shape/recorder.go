package shape

import "strconv"

// recorderSlots are those of the keys that trailctl's recorder starts each line with.
type recorderSlots struct{ recorder, session, seq, server int }

// RecorderLine returns the current event's number in its recorder's session, or 0. It asks
// no shape, so a line that a user's own shape skips or relabels is still counted.
//
// A line with no recorder key has none: there seq counts calls as they begin, and may have holes.
func (m *Matcher) RecorderLine() (session, server []byte, seq int64) {
	slots := m.set.recorder
	if !m.top[slots.recorder].Exists() || m.top[m.set.jsonrpc].Exists() {
		return nil, nil, 0
	}
	number, err := strconv.ParseUint(string(m.top[slots.seq].Text()), 10, 53)
	if err != nil {
		return nil, nil, 0
	}
	return m.top[slots.session].Text(), m.top[slots.server].Text(), int64(number)
}
