//go:build !linux

package state

func preferHugePages[T any]([]T) {}
