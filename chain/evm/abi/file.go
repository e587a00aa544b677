package abi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/chainfollow/chainfollow/chain/evm/solidity"
)

// A File is the ABI of a contract.
type File struct {
	// Events and Functions are in the file's order, each once. Custom errors are
	// among the functions.
	Events, Functions []solidity.Signature

	seen map[string]bool
	// unreadable says, by name, why a function of a JSON ABI was left out.
	unreadable map[string]error
}

// NewFile is [ParseFile] for a file that is embedded in the program. It panics on
// a bad one.
func NewFile(content []byte) *File { return must(ParseFile(content)) }

// ParseFile reads an ABI from any of these:
//
//   - a JSON array, as solc and Vyper write it;
//   - an artifact of Foundry, Hardhat or Truffle, or solc's metadata;
//   - the reply of Etherscan, Blockscout or Sourcify;
//   - an array in JavaScript or TypeScript, as for viem and ethers;
//   - a list of signatures: see [solidity.ParseList].
func ParseFile(content []byte) (*File, error) {
	content, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	if err != nil {
		return nil, err
	}
	f := &File{unreadable: map[string]error{}}
	if json.Valid(content) {
		err = f.readJSON(content, 0)
	} else {
		err = f.readSource(string(content))
	}
	if err != nil {
		return nil, err
	}
	if len(f.seen) == 0 {
		return nil, errors.New("the ABI has no events and no functions")
	}
	return f, nil
}

// maxSource bounds the memory that a file's tokens take.
const maxSource = 4 << 20

// readSource reads what is not JSON.
func (f *File) readSource(text string) error {
	if len(text) > maxSource {
		return fmt.Errorf("it is not valid JSON, and anything else may have at most %d MiB", maxSource>>20)
	}
	value, err := scriptToJSON(text)
	switch {
	case err != nil:
		return err
	case value != nil:
		return f.readJSON(value, 0)
	default:
		return f.readList(text)
	}
}

func (f *File) readList(text string) error {
	list, err := solidity.ParseList(text)
	for _, s := range list {
		f.add(s)
	}
	return err
}

// add leaves out a repeat, as in the merged ABIs of a proxy and its
// implementation. A signature without a keyword is an event if its name starts
// with a capital, as is the custom.
func (f *File) add(s solidity.Signature) {
	isEvent := s.Keyword == solidity.Event || s.Keyword == solidity.Unstated && s.Name[0] >= 'A' && s.Name[0] <= 'Z'
	key, list := string(s.Keyword)+" "+s.Canonical(), &f.Functions
	if isEvent {
		key, list = layout(s), &f.Events
	}
	if f.seen == nil {
		f.seen = map[string]bool{}
	}
	if !f.seen[key] {
		f.seen[key], *list = true, append(*list, s)
	}
}

// layout is the same for two events that differ only in the names of arguments.
func layout(s solidity.Signature) string {
	text := fmt.Sprint(s.Canonical(), s.Anonymous)
	for _, p := range s.Inputs {
		text += fmt.Sprint(p.Indexed)
	}
	return text
}

// A wrapper is a JSON object that has an ABI in one of these members.
type wrapper struct {
	ABI    json.RawMessage
	Result json.RawMessage // Etherscan and its like
	Output json.RawMessage // solc's metadata

	Contracts map[string]json.RawMessage // solc --combined-json
	// Message is all that some explorers say when they have no ABI.
	Message string
}

// maxWrappers is how many arrays, objects and strings may be around an entry.
const maxWrappers = 8

var errNoABI = errors.New(`the JSON holds no ABI: want an array of events and functions, or an object that has one under "abi" or "result"`)

func (f *File) readJSON(value []byte, depth int) error {
	start := bytes.TrimSpace(value)
	switch {
	case len(start) == 0 || depth > maxWrappers:
		return errNoABI
	case start[0] == '[':
		return f.readArray(value, depth)
	case start[0] == '{':
		return f.readObject(value, depth)
	}
	var text string
	if json.Unmarshal(value, &text) != nil || text == "" {
		return errNoABI
	}
	if json.Valid([]byte(text)) {
		return f.readJSON([]byte(text), depth+1)
	}
	if !strings.Contains(text, "(") || f.readList(text) != nil {
		return fmt.Errorf("in place of an ABI it says %.200q", text)
	}
	return nil
}

func (f *File) readArray(value []byte, depth int) error {
	var lines []string
	if json.Unmarshal(value, &lines) == nil {
		return f.readSignatures(lines)
	}
	var elements []json.RawMessage
	if err := unmarshal(value, &elements); err != nil {
		return err
	}
	for i, element := range elements {
		if err := f.readJSON(element, depth+1); err != nil {
			return fmt.Errorf("entry %d: %w", i+1, err)
		}
	}
	return nil
}

// readSignatures reads them as one text, since one may declare another's struct.
func (f *File) readSignatures(signatures []string) error {
	err := f.readList(strings.Join(signatures, "\n"))
	if err != nil {
		return fmt.Errorf("in the list of signatures, %w", err)
	}
	return nil
}

func (f *File) readObject(value []byte, depth int) error {
	var object wrapper
	if err := unmarshal(value, &object); err != nil {
		return err
	}
	for _, inner := range []json.RawMessage{object.ABI, object.Result, object.Output} {
		if len(inner) > 0 && string(inner) != "null" {
			return f.readJSON(inner, depth+1)
		}
	}
	switch names := slices.Sorted(maps.Keys(object.Contracts)); {
	case len(names) == 1:
		return f.readJSON(object.Contracts[names[0]], depth+1)
	case len(names) > 1:
		return fmt.Errorf("it holds %d contracts (%.200q): save the ABI of one", len(names), strings.Join(names, ", "))
	case object.Message != "":
		return fmt.Errorf("in place of an ABI it says %.200q", object.Message)
	}
	return f.readEntry(value)
}

func (f *File) readEntry(value []byte) error {
	var e solidity.Entry
	if err := unmarshal(value, &e); err != nil {
		return err
	}
	switch s, err := e.Signature(); {
	case e.Type == "" && e.Inputs == nil:
		return errNoABI
	case e.Type == "constructor" || e.Type == "fallback" || e.Type == "receive":
	case err == nil:
		f.add(s)
	case e.Keyword() == solidity.Function:
		// A library's functions have types that are not the ABI's, and its events are still of use.
		f.unreadable[e.Name] = err
	default:
		return err
	}
	return nil
}

// unmarshal says where the JSON is broken.
func unmarshal(value []byte, into any) error {
	err := json.Unmarshal(value, into)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d is not valid JSON: %w", 1+bytes.Count(value[:syntax.Offset], []byte("\n")), err)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%q cannot be a JSON %s", wrong.Field[strings.LastIndex(wrong.Field, ".")+1:], wrong.Value)
	}
	return err
}

// Event returns the signature of the event with this name, for [NewEvent]. Name
// one of several overloads with its types: "Transfer(address,address,uint256)".
// It panics unless there is exactly one.
func (f *File) Event(name string) string { return must(only(f.FindEvents(name))).String() }

// Function is [File.Event] for [NewFunction] and [NewCall].
func (f *File) Function(name string) string {
	found, err := find("function", f.Functions, name)
	if err != nil {
		err = cmp.Or(f.unreadable[name], err)
	}
	return must(only(found, err)).String()
}

// FindEvents returns the events that have a name, or a name and types. If there
// is none, its error lists those that there are.
func (f *File) FindEvents(name string) ([]solidity.Signature, error) {
	return find("event", f.Events, name)
}

func find(what string, all []solidity.Signature, name string) ([]solidity.Signature, error) {
	matches := func(s solidity.Signature) bool { return s.Name == name }
	if strings.Contains(name, "(") {
		wanted, err := solidity.Parse(name)
		if err != nil {
			return nil, err
		}
		matches = func(s solidity.Signature) bool {
			if wanted.Keyword == solidity.Event {
				return layout(s) == layout(wanted)
			}
			return s.Canonical() == wanted.Canonical()
		}
	}
	var (
		found []solidity.Signature
		names []string
	)
	for _, s := range all {
		names = append(names, s.Name)
		if matches(s) {
			found = append(found, s)
		}
	}
	if len(found) == 0 {
		slices.Sort(names)
		return nil, fmt.Errorf("the ABI has no %s %.200q; it has %s", what, name, cmp.Or(strings.Join(slices.Compact(names), ", "), "none"))
	}
	return found, nil
}

func only(found []solidity.Signature, err error) (solidity.Signature, error) {
	if err != nil {
		return solidity.Signature{}, err
	}
	if len(found) > 1 {
		return solidity.Signature{}, fmt.Errorf("%s is overloaded: name one of %q", found[0].Name, found)
	}
	return found[0], nil
}

// Merge adds what another file has and f lacks, as for a proxy and its
// implementation.
func (f *File) Merge(other *File) {
	for _, s := range slices.Concat(other.Events, other.Functions) {
		f.add(s)
	}
}
