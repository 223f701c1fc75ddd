//go:build !linux

package place

import "os"

func widen(*os.File) {}
