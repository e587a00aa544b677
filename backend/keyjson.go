package backend

import (
	"encoding/json"
	"fmt"
)

// KeyJSON implements [AnyTable].
func (t *Table[K, V]) KeyJSON(key []byte) (json.RawMessage, error) {
	k, err := t.key.decode(key)
	if err != nil {
		return nil, fmt.Errorf("table %s: decode key %x: %w", t.def.Name, key, err)
	}
	return JSON(k)
}
