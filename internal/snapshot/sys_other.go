//go:build !linux

package snapshot

func syncFileSystem(string) {}
