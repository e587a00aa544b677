//go:build !linux && !darwin

package archive

func nearlyFull(string) bool { return false }
