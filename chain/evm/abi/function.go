package abi

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/solidity"
)

const selectorSize = 4

// A Function reads and writes the calls of one function, whose arguments are an
// A and whose results are an R. Either is struct{} if there are none.
type Function[A, R any] struct {
	args binding[A]
	function[R]
}

// A function is what a [Call] needs of a [Function].
type function[R any] struct {
	signature solidity.Signature
	selector  [selectorSize]byte
	results   binding[R]
}

// NewFunction declares a function by its signature, such as
// "function balanceOf(address owner) view returns (uint256)", or the one that
// [File.Function] gives. A custom error serves too, since a contract reverts with
// it as if it were the input of a call. It panics if the signature is not valid,
// or A or R does not fit it.
func NewFunction[A, R any](signature string) *Function[A, R] {
	return must(ParseFunction[A, R](signature))
}

// ParseFunction is [NewFunction] with an error in place of the panic.
func ParseFunction[A, R any](signature string) (*Function[A, R], error) {
	s, err := solidity.Parse(signature)
	if err != nil {
		return nil, err
	}
	if s.Keyword == solidity.Event {
		return nil, fmt.Errorf("%s is not a function", s)
	}
	hash := s.Hash()
	f := &Function[A, R]{function: function[R]{signature: s, selector: [selectorSize]byte(hash[:])}}
	if f.args, err = bind[A](s.Inputs); err != nil {
		return nil, fmt.Errorf("the arguments of %s: %w", s, err)
	}
	if f.results, err = bind[R](s.Outputs); err != nil {
		return nil, fmt.Errorf("the results of %s: %w", s, err)
	}
	return f, nil
}

// With returns the call of the function with these arguments.
func (f *Function[A, R]) With(args A) Call[R] {
	input := append(make([]byte, 0, selectorSize+f.args.headSize), f.selector[:]...)
	_, input, err := f.args.encode(args, nil, input)
	if err != nil {
		err = fmt.Errorf("the arguments of %s: %w", f.signature.Name, err)
	}
	return Call[R]{&f.function, input, err}
}

var errOtherFunction = errors.New("the input is of another function")

// DecodeInput returns the arguments in the input of a transaction or a call. Like
// a contract, it ignores any bytes after them.
func (f *Function[A, R]) DecodeInput(input evm.Data) (args A, err error) {
	data, ok := bytes.CutPrefix(input, f.selector[:])
	if !ok {
		return args, errOtherFunction
	}
	return f.args.decode(nil, data)
}

// Signature returns the function's name and types, which must not be changed.
func (f *function[R]) Signature() solidity.Signature { return f.signature }

// Selector returns the bytes that the input of each call starts with.
func (f *function[R]) Selector() [4]byte { return f.selector }

// Decode returns the results in what a call returned, and ignores any bytes after
// them. It fails on the empty output of an address that has no code.
//
// Where the one result is a string, it also takes a bytes32, which is what some
// old tokens return for their name and symbol.
func (f *function[R]) Decode(output evm.Data) (R, error) {
	// No offset is so large that its first byte is used.
	if f.returnsString() && len(output) >= wordSize && output[0] != 0 {
		content := bytes.TrimRight(output[:wordSize], "\x00")
		output = appendPadded(appendCount(appendCount(nil, wordSize), len(content)), content)
	}
	return f.results.decode(nil, output)
}

func (f *function[R]) returnsString() bool {
	return len(f.signature.Outputs) == 1 && f.signature.Outputs[0].Type.Kind == solidity.String
}

// Encode returns the output of a call that has these results.
func (f *function[R]) Encode(results R) (evm.Data, error) {
	_, output, err := f.results.encode(results, nil, make([]byte, 0, f.results.headSize))
	if err != nil {
		return nil, fmt.Errorf("the results of %s: %w", f.signature.Name, err)
	}
	return output, nil
}

// A Call is a function with its arguments, ready to be sent to any contract. Its
// results are an R. It comes from [NewCall] or [Function.With].
type Call[R any] struct {
	*function[R]
	input evm.Data
	err   error
}

// NewCall declares a function that has no arguments, such as
// "function symbol() view returns (string)". It panics as [NewFunction] does.
func NewCall[R any](signature string) Call[R] {
	if s := must(solidity.Parse(signature)); len(s.Inputs) > 0 {
		panic(fmt.Errorf("abi: %s has arguments: declare it with NewFunction", s))
	}
	return NewFunction[struct{}, R](signature).With(struct{}{})
}

// Input returns the data for [evm.Call], which must not be changed. It fails on
// an argument that its type does not have, such as a negative uint256.
func (c Call[R]) Input() (evm.Data, error) { return c.input, c.err }
