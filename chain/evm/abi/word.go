package abi

import (
	"bytes"

	"github.com/chainfollow/chainfollow/chain/evm/solidity"
)

const (
	wordSize    = solidity.WordSize
	addressSize = 20
)

type word = [wordSize]byte

var (
	zeros word
	ones  = word(bytes.Repeat([]byte{0xff}, wordSize))
)

func isZero(b []byte) bool { return bytes.Equal(b, zeros[:len(b)]) }

func (p *plan) isNegative(w *word) bool { return p.typ.Kind == solidity.Int && w[0] >= 0x80 }

// inRange reports whether w is a value of p's type, with the padding that the
// specification gives it. Solidity refuses any other too.
func (p *plan) inRange(w *word) bool {
	switch p.typ.Kind {
	case solidity.Uint:
		return isZero(w[:wordSize-p.typ.Size/8])
	case solidity.Int:
		padding := w[:wordSize-p.typ.Size/8]
		if w[len(padding)] >= 0x80 {
			return bytes.Equal(padding, ones[:len(padding)])
		}
		return isZero(padding)
	case solidity.Address:
		return isZero(w[:wordSize-addressSize])
	case solidity.Bool:
		return isZero(w[:wordSize-1]) && w[wordSize-1] <= 1
	default:
		return isZero(w[p.typ.Size:])
	}
}

// negate changes the sign of a number in two's complement.
func negate(w *word) {
	carry := 1
	for i := wordSize - 1; i >= 0; i-- {
		sum := int(^w[i]) + carry
		w[i], carry = byte(sum), sum>>8
	}
}
