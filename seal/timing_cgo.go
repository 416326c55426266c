//go:build !nacl && !js && !wasip1 && cgo && !gofuzz && !tinygo

package seal

// ConstantTime reports whether this build multiplies by secret keys in constant
// time. With cgo, go-ethereum uses libsecp256k1, which does.
const ConstantTime = true
