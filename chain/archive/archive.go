// Package archive keeps what nodes said about old blocks in a folder, so that a later
// sync need not ask again. It is a cache: deleting it loses nothing, several processes
// may share it, and none of its failures stops a stream.
//
// The ready-made sources use it if [chain.RPC] names a folder. A source of your own
// calls [Poll] in place of [chain.Poll].
//
// A segment is one file: the blocks of a range of slots, all of one branch, as the
// answer to one [Query]. Its contents are that query's own description of what it asked
// for. A segment is used only as far as the node confirms a hash that it leads to.
package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/time/rate"

	"github.com/chainfollow/chainfollow/chain"
)

// An Archive is a folder. The nil Archive holds nothing and keeps nothing.
type Archive struct {
	dir      string
	log      atomic.Pointer[slog.Logger] // that of the latest stream
	warnings rate.Sometimes
	answers  *memo[uint64, *answers]
	notes    *memo[Key, []byte]
	encoder  func() *zstd.Encoder
	decoder  func() *zstd.Decoder
}

// Open returns the archive in a folder, and nil for "". It does no I/O: the folder is
// made when there is something to keep.
func Open(dir string) *Archive {
	if dir == "" {
		return nil
	}
	return &Archive{
		dir: filepath.Clean(dir), warnings: rate.Sometimes{Interval: 10 * time.Minute},
		answers: newMemo[uint64, *answers](4), notes: newMemo[Key, []byte](4096),
		encoder: sync.OnceValue(newEncoder), decoder: sync.OnceValue(newDecoder),
	}
}

func (a *Archive) logger() *slog.Logger { return cmp.Or(a.log.Load(), slog.New(slog.DiscardHandler)) }

// warnUnless reports a failure to write, which costs only a later fetch.
func (a *Archive) warnUnless(err error) {
	if err != nil {
		a.warnings.Do(func() { a.logger().Warn("cannot write to the archive, and going on without", "error", err) })
	}
}

// Attach returns a source whose streams let [Fetch] use the archive.
func Attach[B any](a *Archive, source chain.Source[B]) chain.Source[B] {
	if a == nil {
		return source
	}
	return attached[B]{source, a}
}

type attached[B any] struct {
	chain.Source[B]
	archive *Archive
}

// A session is one stream's use of an archive. It travels in the stream's context.
type session struct {
	*shelf
	writer writer
	// lowest is the segment that began first when it was first asked for. Start is its
	// first slot, once a node has confirmed that the chain begins there.
	lowest func() (segment, bool)
	start  atomic.Uint64

	mu     sync.Mutex
	proofs map[chain.HeaderNode]*proof
}

type sessionKey struct{ *Archive }

func (a *Archive) session(ctx context.Context) *session {
	s, _ := ctx.Value(sessionKey{a}).(*session)
	return s
}

func (s attached[B]) Stream(ctx context.Context, req chain.Request, emit func(...chain.Event[B]) error) (err error) {
	if req.Chain == (chain.Identity{}) {
		if req.Chain, err = s.Identity(ctx); err != nil {
			return err
		}
	}
	a := s.archive
	a.log.Store(req.Log)
	a.prepare(chainFolder(req.Chain))
	shelf := newShelf(a, chainFolder(req.Chain))
	use := &session{shelf: shelf, writer: writer{shelf: shelf, window: uint64(req.Window)}, proofs: map[chain.HeaderNode]*proof{}}
	use.lowest = sync.OnceValues(shelf.findLowest)
	defer use.writer.start()()
	return s.Source.Stream(context.WithValue(ctx, sessionKey{a}, use), req, emit)
}

const chainPrefix = "chain-"

// chainFolder leaves the genesis out, which a pruned node does not know. Hashes tell two
// networks of one name apart.
func chainFolder(id chain.Identity) string {
	plain := strings.Map(func(r rune) rune {
		if r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' {
			return r
		}
		return '-'
	}, id.Kind+"-"+id.ID)
	return fmt.Sprintf("%s%.80s", chainPrefix, plain)
}

// prepare makes the folder's parent, which is never made later: it may be a database that
// has been removed. It also clears away what a killed process was writing.
func (a *Archive) prepare(own string) {
	a.warnUnless(os.MkdirAll(filepath.Dir(a.dir), 0o755))
	entries, _ := os.ReadDir(a.dir) // a folder that cannot be read holds nothing
	_, err := os.Stat(filepath.Join(a.dir, own))
	for _, entry := range entries {
		switch name := entry.Name(); {
		case strings.HasPrefix(name, chainPrefix) && errors.Is(err, fs.ErrNotExist):
			a.logger().Warn("the archive holds another chain, whose blocks are not used", "holds", name, "following", own)
		case strings.HasPrefix(name, unfinishedPrefix):
			if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > time.Minute {
				_ = os.Remove(filepath.Join(a.dir, name))
			}
		}
	}
}

// A memo remembers the latest few results of a slow function.
type memo[K comparable, V any] struct {
	cache *lru.Cache[K, func() (V, error)]
}

func newMemo[K comparable, V any](size int) *memo[K, V] {
	cache, _ := lru.New[K, func() (V, error)](size) // the size is positive
	return &memo[K, V]{cache}
}

// get calls load once, however many goroutines ask. It does not remember an error.
func (m *memo[K, V]) get(key K, load func() (V, error)) (V, error) {
	result, known := m.cache.Get(key)
	if !known {
		result = sync.OnceValues(load)
		if earlier, raced, _ := m.cache.PeekOrAdd(key, result); raced {
			result = earlier
		}
	}
	value, err := result()
	if err != nil {
		m.cache.Remove(key)
	}
	return value, err
}
