//go:build !unix

package proof

import "os"

func mapFile(*os.File, int) []byte { return nil }

func unmap([]byte) error { return nil }
