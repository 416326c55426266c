module trailctl/commit/poseidon/_asm

go 1.26.8

require (
	github.com/mmcloughlin/avo v0.6.0
	golang.org/x/tools v0.52.0
)
