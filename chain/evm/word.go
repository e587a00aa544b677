package evm

import (
	"encoding/hex"
	"fmt"
	"math/big"

	"github.com/chainfollow/chainfollow/chain/evm/solidity"
)

// An Address names an account or a contract. It is written as lower-case
// hexadecimal after "0x".
type Address [20]byte

// ParseAddress reads 40 hexadecimal digits in any case, with or without "0x".
func ParseAddress(text string) (a Address, err error) {
	err = a.UnmarshalText([]byte(text))
	return a, err
}

// MustAddress is [ParseAddress] for constants. It panics on bad text.
func MustAddress(text string) Address {
	a, err := ParseAddress(text)
	if err != nil {
		panic(err)
	}
	return a
}

// Word returns the address as it appears in a topic or an argument.
func (a Address) Word() (w Word) {
	copy(w[len(w)-len(a):], a[:])
	return w
}

func (a Address) String() string { return string(appendHex(nil, a[:])) }

// MarshalText implements [encoding.TextMarshaler].
func (a Address) MarshalText() ([]byte, error) { return appendHex(nil, a[:]), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (a *Address) UnmarshalText(text []byte) error { return parseFixed("an address", a[:], text) }

// A Word is the EVM's unit of data: a topic, an argument or a result. It is
// written as lower-case hexadecimal after "0x".
type Word [32]byte

// A Hash names a block or a transaction.
type Hash = Word

// Topic returns the first topic of the event with the given signature, such as
// "Transfer(address,address,uint256)" or the event's declaration in Solidity. It
// panics on text that [solidity.Parse] refuses, since its hash would match no
// log, and on an anonymous event, which has no such topic.
func Topic(signature string) Word {
	s, err := solidity.Parse(signature)
	switch {
	case err != nil:
		panic(fmt.Errorf("evm.Topic: %w", err))
	case s.Anonymous:
		panic(fmt.Errorf("evm.Topic: the logs of %s do not start with its hash", s))
	case s.Keyword != solidity.Event && s.Keyword != solidity.Unstated:
		panic(fmt.Errorf("evm.Topic: %s is not an event", s))
	}
	return s.Hash()
}

// Address returns the address in the word's last 20 bytes.
func (w Word) Address() Address { return Address(w[len(w)-len(Address{}):]) }

// Big returns the word as an unsigned integer.
func (w Word) Big() *big.Int { return new(big.Int).SetBytes(w[:]) }

func (w Word) String() string { return string(appendHex(nil, w[:])) }

// MarshalText implements [encoding.TextMarshaler].
func (w Word) MarshalText() ([]byte, error) { return appendHex(nil, w[:]), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (w *Word) UnmarshalText(text []byte) error { return parseFixed("a word", w[:], text) }

// Data is the bytes of a log, a call or a result. It is written as lower-case
// hexadecimal after "0x".
type Data []byte

// Input returns the data of a call to the function with the given signature, such
// as "balanceOf(address)", from the words of its arguments. Without any, it
// returns the selector. Package abi encodes arguments of every type.
//
// It panics on a signature that is not valid, and on a wrong number of words.
func Input(signature string, args ...Word) Data {
	s, err := solidity.Parse(signature)
	if err != nil {
		panic(fmt.Errorf("evm.Input: %w", err))
	}
	all := solidity.Type{Kind: solidity.Tuple, Fields: s.Inputs}
	switch words := all.MinSize() / solidity.WordSize; {
	case s.Keyword == solidity.Event:
		panic(fmt.Errorf("evm.Input: %s is not a function", s))
	case len(args) > 0 && len(args) != words && !all.IsDynamic():
		panic(fmt.Errorf("evm.Input: the arguments of %s take %d words, not %d", s, words, len(args)))
	}
	selector := s.Hash()
	input := Data(selector[:4])
	for _, arg := range args {
		input = append(input, arg[:]...)
	}
	return input
}

// Word returns the i-th word, counted from 0, and whether all of it is there.
func (d Data) Word(i int) (w Word, ok bool) {
	if i < 0 || i >= len(d)/len(w) {
		return w, false
	}
	return Word(d[i*len(w):]), true
}

func (d Data) String() string { return string(appendHex(nil, d)) }

// MarshalText implements [encoding.TextMarshaler].
func (d Data) MarshalText() ([]byte, error) { return appendHex(nil, d), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Data) UnmarshalText(text []byte) error {
	raw, err := hex.AppendDecode(nil, digits(text))
	if err != nil {
		return fmt.Errorf("%.80q is not hexadecimal bytes", text)
	}
	*d = raw
	return nil
}

func keccak(data []byte) Word { return solidity.Keccak(data) }

func appendHex(dst, raw []byte) []byte { return hex.AppendEncode(append(dst, "0x"...), raw) }

// digits returns text without its "0x".
func digits(text []byte) []byte {
	if len(text) >= 2 && text[0] == '0' && (text[1] == 'x' || text[1] == 'X') {
		return text[2:]
	}
	return text
}

func parseFixed(what string, dst, text []byte) error {
	if d := digits(text); len(d) == 2*len(dst) {
		if _, err := hex.Decode(dst, d); err == nil {
			return nil
		}
	}
	return fmt.Errorf("%.80q is not %s: want 0x and %d hexadecimal digits", string(text), what, 2*len(dst))
}
