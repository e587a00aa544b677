package archive

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/chainfollow/chainfollow/chain"
)

// An answer about a block's state is filed under the block's hash, so it needs no
// confirmation. Answers come one by one, also after a stream has ended. So each process
// appends them to files of its own, where each has a checksum.
const (
	answersFolder = "answers"
	answersSuffix = ".v1"
	// answerSlots is how many slots' answers share a folder, and are read together.
	answerSlots = 1024
)

// answers are those of one folder.
type answers struct {
	mu    sync.Mutex
	known map[Key]string
	file  string // this process's own
}

type answer struct {
	key   Key
	value string
}

var answerCodec Codec[answer] = func(c *Coder, a *answer) {
	c.Fixed(a.key[:])
	String(c, &a.value)
}

// strongKey is for bytes that a contract may have chosen.
func strongKey(data []byte) Key {
	sum := sha256.Sum256(data)
	return Key(sum[:len(Key{})])
}

func answerKey(at chain.Point, question []byte) Key {
	return strongKey(append(append(binary.AppendUvarint(nil, uint64(len(at.Hash))), at.Hash...), question...))
}

func (a *Archive) answersAt(slot uint64) *answers {
	first := slot - slot%answerSlots
	all, _ := a.answers.get(first, func() (*answers, error) {
		dir := filepath.Join(a.dir, answersFolder, strconv.FormatUint(first, 10))
		all := &answers{known: map[Key]string{}, file: filepath.Join(dir, rand.Text()+answersSuffix)}
		entries, _ := os.ReadDir(dir) // what cannot be read is asked again
		for _, entry := range entries {
			if filepath.Ext(entry.Name()) == answersSuffix {
				data, _ := os.ReadFile(filepath.Join(dir, entry.Name()))
				all.take(data)
			}
		}
		return all, nil
	})
	return all
}

// take reads a file up to its first answer that is cut or damaged.
func (all *answers) take(file []byte) {
	for c := (Coder{data: file, reading: true}); len(c.data) > 0; {
		var a answer
		rest := c.data
		answerCodec(&c, &a)
		entry := rest[:len(rest)-len(c.data)]
		if sum := c.take(checksumSize); c.failed || binary.BigEndian.Uint64(sum) != xxh3.Hash(entry) {
			return
		}
		all.known[a.key] = a.value
	}
}

// Questions are a kind of question about the state after a block, such as contract calls.
type Questions[Q, A any] struct {
	// Name returns all that the answer depends on, beside the block. It must change with the codec.
	Name  func(Q) []byte
	Codec Codec[A]
	// Lasts, if set, reports whether every node would give this answer. No other is kept.
	Lasts func(A) bool
}

// Ask returns the answers in order, and calls ask for those that the archive lacks. With an
// error, both return the answers before the one that failed, or fewer.
func (kind Questions[Q, A]) Ask(a *Archive, at chain.Point, questions []Q, ask func([]Q) ([]A, error)) ([]A, error) {
	if a == nil {
		return ask(questions)
	}
	var (
		missing []Q
		places  []int
	)
	kept, answers, keys := a.answersAt(at.Slot), make([]A, len(questions)), make([]Key, len(questions))
	for i, q := range questions {
		keys[i] = answerKey(at, kind.Name(q))
		value, ok := kept.get(keys[i])
		if ok {
			answers[i], ok = kind.Codec.Decode([]byte(value))
		}
		if !ok {
			missing, places = append(missing, q), append(places, i)
		}
	}
	if missing == nil {
		return answers, nil
	}
	got, err := ask(missing)
	var fresh []answer
	for j := range got {
		answers[places[j]] = got[j]
		if kind.Lasts == nil || kind.Lasts(got[j]) {
			fresh = append(fresh, answer{keys[places[j]], string(kind.Codec.Append(nil, &got[j]))})
		}
	}
	a.keepAnswers(kept, fresh)
	if len(got) < len(places) {
		answers = answers[:places[len(got)]]
	}
	return answers, err
}

func (all *answers) get(key Key) (string, bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	value, ok := all.known[key]
	return value, ok
}

func (a *Archive) keepAnswers(all *answers, fresh []answer) {
	if len(fresh) == 0 {
		return
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	var entries []byte
	for _, one := range fresh {
		all.known[one.key] = one.value
		start := len(entries)
		entries = answerCodec.Append(entries, &one)
		entries = binary.BigEndian.AppendUint64(entries, xxh3.Hash(entries[start:]))
	}
	if err := a.appendTo(all.file, entries); err != nil {
		a.warnUnless(err)
		// Nothing after a part of an answer could be read.
		all.file = filepath.Join(filepath.Dir(all.file), rand.Text()+answersSuffix)
	}
}

func (a *Archive) appendTo(path string, data []byte) error {
	if err := a.makeRoomFor(path); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	defer file.Close() // whatever that loses fails its checksum
	_, err = file.Write(data)
	return err
}
