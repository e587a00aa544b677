package archive

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/zeebo/xxh3"

	"github.com/chainfollow/chainfollow/chain"
)

const (
	// A segment lies in the folder of its first slot, and is no longer than a folder. So
	// finding one takes two listings, however large the archive is.
	folderSlots = 1 << 20
	// recentFolder is where segments wait until the window has passed them.
	recentFolder = "recent"
	// segmentSuffix names the format. Files of another are left alone.
	segmentSuffix = ".v1"
	// relistAfter is how long it takes to notice what another process has written.
	relistAfter = 5 * time.Second
)

// A segment is what the name of its file tells. Its last slot has a block.
type segment struct {
	from, to uint64
	// parent is the digest of the hash before its first block, last that of its last
	// block's hash, and contents that of its contents.
	parent, last, contents Key
	// dense says that it leaves out no block.
	dense  bool
	recent bool
}

// A Key is a digest of some bytes.
type Key [16]byte

func keyOf(data []byte) Key    { return xxh3.Hash128(data).Bytes() }
func hashKey(h chain.Hash) Key { return keyOf([]byte(h)) }

func (s segment) name() string {
	return fmt.Sprintf("%d-%d-%x-%x-%x-%t%s", s.from, s.to, s.parent, s.last, s.contents, s.dense, segmentSuffix)
}

func (s segment) folder() string {
	if s.recent {
		return recentFolder
	}
	return slotFolder(s.from / folderSlots)
}

func slotFolder(index uint64) string { return strconv.FormatUint(index*folderSlots, 10) }

func parseSegment(folder, name string) (s segment, ok bool) {
	fields := strings.Split(strings.TrimSuffix(name, segmentSuffix), "-")
	if len(fields) != 6 {
		return s, false
	}
	// After any error, s has another name.
	s.from, _ = strconv.ParseUint(fields[0], 10, 64)
	s.to, _ = strconv.ParseUint(fields[1], 10, 64)
	for i, key := range []*Key{&s.parent, &s.last, &s.contents} {
		digest, _ := hex.DecodeString(fields[2+i])
		copy(key[:], digest)
	}
	s.dense, s.recent = fields[5] == "true", folder == recentFolder
	return s, s.from <= s.to && s.name() == name && s.folder() == folder
}

// listSegments takes a folder that cannot be read for empty.
func listSegments(dir string) (all []segment) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if s, ok := parseSegment(filepath.Base(dir), entry.Name()); ok {
			all = append(all, s)
		}
	}
	return all
}

// A body is what a segment's file holds.
type body struct {
	contents []byte
	records  []record // at least one
}

// A record is a block whose body is still encoded.
type record struct {
	chain.Header
	data []byte
}

var bodyCodec Codec[body] = func(c *Coder, b *body) {
	Bytes(c, &b.contents)
	Slice(c, &b.records, func(c *Coder, r *record) {
		Int(c, &r.Slot)
		Int(c, &r.Height)
		String(c, &r.Hash)
		String(c, &r.Parent)
		c.shared(&r.data)
	})
}

// between returns the records from one slot to another.
func (b body) between(from, to uint64) []record {
	find := func(slot uint64) int {
		i, _ := slices.BinarySearchFunc(b.records, slot, func(r record, slot uint64) int { return cmp.Compare(r.Slot, slot) })
		return i
	}
	return b.records[find(from):find(to+1)]
}

// A shelf is the segments of one chain.
type shelf struct {
	*Archive
	root     string
	listings *memo[string, *listing]
	bodies   *memo[segment, body]
	contents *lru.Cache[Key, []byte]
}

type listing struct {
	mu       sync.Mutex
	at       time.Time
	segments []segment
}

func newShelf(a *Archive, folder string) *shelf {
	contents, _ := lru.New[Key, []byte](256) // the size is positive
	return &shelf{
		Archive: a, root: filepath.Join(a.dir, folder),
		listings: newMemo[string, *listing](6), bodies: newMemo[segment, body](16), contents: contents,
	}
}

func (s *shelf) path(seg segment) string { return filepath.Join(s.root, seg.folder(), seg.name()) }

// inFolder lets use read or change the list of a folder's segments.
func (s *shelf) inFolder(folder string, use func(*[]segment)) {
	l, _ := s.listings.get(folder, func() (*listing, error) { return new(listing), nil })
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.at) > relistAfter {
		l.segments, l.at = listSegments(filepath.Join(s.root, folder)), time.Now()
	}
	use(&l.segments)
}

// within returns the segments that have any of these slots.
func (s *shelf) within(from, to uint64) (found []segment) {
	collect := func(all *[]segment) {
		for _, seg := range *all {
			if seg.from <= to && from <= seg.to {
				found = append(found, seg)
			}
		}
	}
	for index := max(from/folderSlots, 1) - 1; index <= to/folderSlots; index++ {
		s.inFolder(slotFolder(index), collect)
	}
	s.inFolder(recentFolder, collect)
	return found
}

func (s *shelf) add(seg segment) {
	s.inFolder(seg.folder(), func(all *[]segment) {
		if !slices.Contains(*all, seg) {
			*all = append(*all, seg)
		}
	})
}

func (s *shelf) drop(seg segment) {
	s.inFolder(seg.folder(), func(all *[]segment) {
		*all = slices.DeleteFunc(*all, func(other segment) bool { return other == seg })
	})
}

// read returns false if the file is damaged, gone or unreadable.
func (s *shelf) read(seg segment) (body, bool) {
	b, err := s.bodies.get(seg, func() (body, error) {
		data, err := s.readFile(s.path(seg))
		b, ok := bodyCodec.Decode(data)
		if err == nil && (!ok || len(b.records) == 0) {
			err = errDamaged
		}
		return b, err
	})
	if err != nil {
		s.drop(seg)
	}
	return b, err == nil
}

// contentsOf reads only one of the many segments that have the same.
func (s *shelf) contentsOf(seg segment) ([]byte, bool) {
	if contents, known := s.contents.Get(seg.contents); known {
		return contents, true
	}
	b, ok := s.read(seg)
	if ok {
		s.contents.Add(seg.contents, b.contents)
	}
	return b.contents, ok
}
