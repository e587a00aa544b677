// Package comet tests the CometBFT source, and the binary, against a real node.
package comet
