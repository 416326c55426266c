package ingest

import (
	"trailctl/ingest/internal/container"
	"trailctl/ingest/internal/shape"
	"trailctl/internal/jsontree"
)

// Input past these limits is an error that names the limit.
const (
	// MaxEventSize is the most bytes of one event, with the row or envelope around it.
	MaxEventSize = container.MaxEventSize
	// MaxFields is the most columns of a row.
	MaxFields = container.MaxFields
	// MaxExpansion is how many times its size a compressed input may grow, beyond MaxEventSize.
	MaxExpansion = 200
	// MaxWindow is the most bytes of history that a zstd input may ask for.
	MaxWindow = 128 << 20
)

// An event past these limits is committed as Unreadable, and makes its input
// incomplete. Any caller of a tool could send one, so it must not stop the file.
const (
	// MaxDepth is how deep an event's JSON may nest.
	MaxDepth = jsontree.MaxDepth
	// MaxValues is how many JSON values an event may have.
	MaxValues = jsontree.MaxValues
	// MaxCallsPerEvent is how many calls one event may hold.
	MaxCallsPerEvent = shape.MaxParts
)

// MaxFieldSize is where a record's strings and a call's ID are cut, in bytes.
// The event's hash binds the rest.
const MaxFieldSize = 1024
