//go:build nacl || js || wasip1 || !cgo || gofuzz || tinygo

package seal

// ConstantTime reports whether this build multiplies by secret keys in constant
// time. Without cgo, go-ethereum uses Decred's Go code, which does not.
const ConstantTime = false
