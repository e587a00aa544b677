// Package abi compares chain/evm/abi with go-ethereum's encoder and decoder.
package abi
