package abi

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/solidity"
)

// An Event reads and writes the logs of one event, whose arguments are a T.
type Event[T any] struct {
	signature solidity.Signature
	topic     evm.Word
	topics    int // how many a log has
	args      binding[T]
}

// NewEvent declares an event by its signature, such as
// "event Transfer(address indexed from, address indexed to, uint256 value)", or
// the one that [File.Event] gives. It panics if the signature is not valid or T
// does not fit it.
func NewEvent[T any](signature string) *Event[T] { return must(ParseEvent[T](signature)) }

// ParseEvent is [NewEvent] with an error in place of the panic.
func ParseEvent[T any](signature string) (*Event[T], error) {
	s, err := solidity.Parse(signature)
	if err != nil {
		return nil, err
	}
	hasNames := slices.ContainsFunc(s.Inputs, func(p solidity.Param) bool { return p.Name != "" })
	switch {
	case s.Keyword == solidity.Unstated && len(s.Inputs) > 0 && !hasNames:
		// This is the form that is hashed. Taken at its word, it would match no log of most events.
		return nil, fmt.Errorf(`%s does not say which arguments are indexed: mark those, or write "event" before it if none is`, s)
	case s.Keyword != solidity.Unstated && s.Keyword != solidity.Event:
		return nil, fmt.Errorf("%s is not an event", s)
	}
	s.Keyword = solidity.Event
	args, err := bind[T](s.Inputs)
	if err != nil {
		return nil, fmt.Errorf("event %s: %w", s.Name, err)
	}
	return &Event[T]{signature: s, topic: s.Hash(), topics: s.Topics(), args: args}, nil
}

// Signature returns the event's name and types, which must not be changed.
func (e *Event[T]) Signature() solidity.Signature { return e.signature }

// Topic returns the first topic of the event's logs, unless it is anonymous.
func (e *Event[T]) Topic() evm.Word { return e.topic }

var (
	errOtherEvent = errors.New("the log is of another event")
	errTopicCount = errors.New("the log has other arguments indexed than the signature says")
)

// Decode returns the arguments of a log. Any contract can emit any log, so an
// error is a reason to skip it: it is of another event, has more or fewer topics
// or words of data, or holds a value that its type does not have.
func (e *Event[T]) Decode(log *evm.Log) (args T, err error) {
	topics := log.Topics
	if !e.signature.Anonymous {
		if len(topics) == 0 || topics[0] != e.topic {
			return args, errOtherEvent
		}
		topics = topics[1:]
	}
	if len(log.Topics) != e.topics {
		return args, errTopicCount
	}
	if !e.args.dynamic && len(log.Data) != e.args.headSize {
		return args, errDataSize
	}
	return e.args.decode(topics, log.Data)
}

// Encode returns a log with the topics and data of the event. It fails on a value
// that its type does not have, such as a negative uint256. A nil *big.Int is 0.
func (e *Event[T]) Encode(args T) (log evm.Log, err error) {
	if !e.signature.Anonymous {
		log.Topics = append(make([]evm.Word, 0, e.topics), e.topic)
	}
	log.Topics, log.Data, err = e.args.encode(args, log.Topics, make([]byte, 0, e.args.headSize))
	if err != nil {
		return evm.Log{}, fmt.Errorf("event %s: %w", e.signature.Name, err)
	}
	return log, nil
}

// TopicOf returns the topic of an indexed argument that has this type and value,
// for a filter or to compare with a decoded hash: TopicOf("string", "alice").
func TopicOf[T any](typ string, value T) (evm.Word, error) {
	t, err := solidity.ParseType(typ)
	if err != nil {
		return evm.Word{}, err
	}
	p, err := newPlan("value", t, reflect.TypeFor[T]())
	if err != nil {
		return evm.Word{}, err
	}
	at := unsafe.Pointer(&value)
	switch {
	case t.IsWord():
		return p.encodeWord(at)
	case p.form == text || p.form == byteSlice:
		return solidity.Keccak(p.bytesAt(at)), nil
	}
	encoded, err := p.appendInPlace(nil, at)
	if err != nil {
		return evm.Word{}, err
	}
	return solidity.Keccak(encoded), nil
}
