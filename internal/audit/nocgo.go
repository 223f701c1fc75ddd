//go:build !cgo

package audit

// Without cgo the driver still builds, and then fails with an obscure error.
const haveCgo = false

func kindOf(error) errorKind { return otherError }
