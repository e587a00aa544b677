// Package abi compares chain/evm/abi with go-ethereum's encoder and decoder, and
// runs the commands that take an ABI against a real node.
package abi
