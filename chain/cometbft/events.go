package cometbft

import (
	"encoding/base64"
	"iter"
	"regexp"
)

// This file gives events one form, whichever node served them.

// A block's own events end with an attribute that says where they arose.
const (
	modeKey    = "mode"
	beginBlock = "BeginBlock"
	endBlock   = "EndBlock"
)

func withMode(events []Event, mode string) []Event {
	for i := range events {
		events[i].Attributes = append(events[i].Attributes, Attribute{Key: modeKey, Value: mode})
	}
	return events
}

var versionText = regexp.MustCompile(`^v?(\d+)\.(\d+)`)

// isAtLeast reports whether a node's version is 0.minor or later.
func isAtLeast(version string, minor uint64) bool {
	m := versionText.FindStringSubmatch(version)
	return m != nil && (number(m[1]) > 0 || number(m[2]) >= minor)
}

// keyName matches what applications call their attributes. A word such as
// "receiver" is valid base64 too, but decodes to nothing of the kind.
var keyName = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)

// decodeBase64 undoes the encoding of attributes in 0.34, if the block has it. The
// node's version is only a hint: forks of 0.34 send text, and newer endpoints pass
// on old blocks as they were. So every key and value must be base64, and where text
// is expected, some key must also decode to a name.
func (w *wireResults) decodeBase64(expectText bool) {
	var (
		decoded []Attribute
		encoded = !expectText
		strict  = base64.StdEncoding.Strict()
	)
	for a := range w.attributes() {
		key, keyErr := strict.DecodeString(a.Key)
		value, valueErr := strict.DecodeString(a.Value)
		if keyErr != nil || valueErr != nil {
			return
		}
		encoded = encoded || keyName.Match(key)
		decoded = append(decoded, Attribute{string(key), string(value), a.Index})
	}
	if !encoded {
		return
	}
	for a := range w.attributes() {
		*a, decoded = decoded[0], decoded[1:]
	}
}

// attributes yields those of the application, which assembled transactions share.
// It leaves out the mode, which a node adds as text to the events of an old block.
func (w *wireResults) attributes() iter.Seq[*Attribute] {
	lists := [][]Event{w.Begin, w.End, w.Finalize}
	for _, result := range w.Txs {
		lists = append(lists, result.Events)
	}
	return func(yield func(*Attribute) bool) {
		for _, events := range lists {
			for _, event := range events {
				for i, a := range event.Attributes {
					isMode := a.Key == modeKey && (a.Value == beginBlock || a.Value == endBlock)
					if !isMode && !yield(&event.Attributes[i]) {
						return
					}
				}
			}
		}
	}
}
