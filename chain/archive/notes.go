package archive

import (
	"encoding/hex"
	"path/filepath"
)

func (a *Archive) notePath(key Key) string {
	return filepath.Join(a.dir, "notes", hex.EncodeToString(key[:]))
}

// KeepNote keeps bytes that the contents of many segments would otherwise repeat, and
// returns their key.
func (a *Archive) KeepNote(data []byte) Key {
	key := strongKey(data)
	if _, ok := a.Note(key); !ok {
		a.warnUnless(a.writeFile(a.notePath(key), data))
	}
	return key
}

// Note returns the bytes of a key, which the caller must not change.
func (a *Archive) Note(key Key) ([]byte, bool) {
	data, err := a.notes.get(key, func() ([]byte, error) { return a.readFile(a.notePath(key)) })
	return data, err == nil
}
