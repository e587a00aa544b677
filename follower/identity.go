package follower

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/zeebo/xxh3"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/core/advice"
	"github.com/chainfollow/chainfollow/store"
)

// An Identity is what a database was built from. It is stored as JSON.
type Identity struct {
	// Chain is zero until [Runner.Bind].
	Chain   chain.Identity  `json:"chain,omitzero"`
	Backend BackendIdentity `json:"backend,omitzero"`
}

// A BackendIdentity is a backend's schema, with its tables in name order.
type BackendIdentity struct {
	Name     string          `json:"name"`
	Version  int             `json:"version"`
	Settings string          `json:"settings,omitempty"`
	Tables   []TableIdentity `json:"tables"`
}

// A TableIdentity is a table's name and the names of its codecs.
type TableIdentity struct {
	Name  string `json:"name"`
	Key   string `json:"key"`
	Value string `json:"value"`
}

func (id Identity) isZero() bool { return id.Backend.Name == "" }

var opaqueType = regexp.MustCompile(`opaque<[^>]*>`)

// inFormat1 returns t as format 1 stored it, which did not name a type that marshals
// itself. A writer replaces such names with the backend's own.
func (t TableIdentity) inFormat1() TableIdentity {
	t.Key, t.Value = opaqueType.ReplaceAllString(t.Key, "opaque"), opaqueType.ReplaceAllString(t.Value, "opaque")
	return t
}

// write returns the record and its checksum. The zero Identity has neither.
func (id Identity) write() (store.Write, uint64, error) {
	if id.isZero() {
		return store.Write{Key: identityKey}, 0, nil
	}
	// JSON replaces what is not UTF-8, and such a database could never be reopened.
	texts := []string{id.Chain.Kind, id.Chain.ID, id.Chain.Filter, id.Backend.Name, id.Backend.Settings}
	for _, t := range id.Backend.Tables {
		texts = append(texts, t.Key, t.Value)
	}
	for _, text := range texts {
		if !utf8.ValidString(text) {
			return store.Write{}, 0, fmt.Errorf("the names and settings of a chain and a backend must be UTF-8, and %.80q is not", text)
		}
	}
	record, err := json.Marshal(id)
	return store.Write{Key: identityKey, Value: record}, xxh3.Hash(record), err
}

func readIdentity(from store.Reader, cur cursor) (id Identity, err error) {
	if cur.identity == 0 && cur.readable() != nil {
		return id, nil
	}
	record, err := from.Get(store.State, identityKey)
	if err != nil {
		return id, err
	}
	if xxh3.Hash(record) != cur.identity || json.Unmarshal(record, &id) != nil {
		return Identity{}, damaged("identity")
	}
	return id, nil
}

func wrongDatabase(difference string) error {
	return advice.Append(fmt.Errorf("%w: %s", ErrWrongDatabase, difference), "; use the program and settings that built it, or a new or reset database")
}

func (id Identity) checkBackend(b BackendIdentity) error {
	if d := id.Backend.difference(b); d != "" && !id.isZero() {
		return wrongDatabase(d)
	}
	return nil
}

func (id Identity) checkChain(c chain.Identity) error {
	if id.Chain == (chain.Identity{}) {
		return nil
	}
	if err := id.Chain.Check(c); err != nil {
		return wrongDatabase("at the source, " + err.Error())
	}
	return nil
}

// difference names the first way in which other is not the stored backend.
func (stored BackendIdentity) difference(other BackendIdentity) string {
	switch {
	case other.Name != stored.Name:
		return fmt.Sprintf("its backend is %q, and this one is %q", stored.Name, other.Name)
	case other.Version != stored.Version:
		return fmt.Sprintf("it has version %d of backend %q, and this is version %d", stored.Version, stored.Name, other.Version)
	case other.Settings != stored.Settings:
		return fmt.Sprintf("it has the settings %q of backend %q, and these are %q", stored.Settings, stored.Name, other.Settings)
	}
	for _, t := range stored.Tables {
		i := slices.IndexFunc(other.Tables, func(o TableIdentity) bool { return o.Name == t.Name })
		if i < 0 {
			return fmt.Sprintf("this backend lacks its table %q", t.Name)
		}
		if o := other.Tables[i]; o != t && o.inFormat1() != t {
			return fmt.Sprintf("its table %q maps %q to %q, and this backend's %q to %q", t.Name, t.Key, t.Value, o.Key, o.Value)
		}
	}
	for _, t := range other.Tables {
		if !slices.Contains(stored.Tables, t) && !slices.Contains(stored.Tables, t.inFormat1()) {
			return fmt.Sprintf("this backend has a new table %q", t.Name)
		}
	}
	return ""
}
