// Package testsize lets one test run at a size that suits every commit, and at
// its full size under `make test-long`.
package testsize

import "os"

// Pick returns long if CHAINFOLLOW_LONG is set, and usual otherwise.
func Pick[T any](usual, long T) T {
	if os.Getenv("CHAINFOLLOW_LONG") != "" {
		return long
	}
	return usual
}
