package share

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"sync"
	"time"

	"github.com/chainfollow/chainfollow/internal/core/wire"
	"github.com/chainfollow/chainfollow/store"
)

// ErrNobody says that no process answers for the folder.
var ErrNobody = fmt.Errorf("%w: the follower that was answering for it has ended; try again", store.ErrUnavailable)

const (
	// patience is how long the server may take over a reply.
	patience = 30 * time.Second
	// A scan starts with a small page, since many end after a few rows.
	firstPage, lastPage = 4 << 10, 1 << 20
)

// Open returns a store that reads through whichever process serves dir. That may
// change between two snapshots. Closing the store leaves its snapshots open.
func Open(dir string) (store.Store, error) {
	s, err := dial(dir)
	if err != nil {
		return nil, err
	}
	return client{dir, s.engine}, s.Close()
}

type client struct{ dir, engine string }

func (c client) Engine() string                               { return c.engine }
func (c client) Writer(context.Context) (store.Writer, error) { return nil, store.ErrReadOnly }
func (c client) Close() error                                 { return nil }

func (c client) Snapshot() (store.Snapshot, error) {
	s, err := dial(c.dir)
	if err != nil {
		return nil, err
	}
	return s, nil
}

type snapshot struct {
	engine string
	conn   net.Conn

	mu  sync.Mutex
	in  *gob.Decoder
	out *gob.Encoder
}

func dial(dir string) (*snapshot, error) {
	conn, err := atSocket(dir, func(path string) (net.Conn, error) { return net.DialTimeout("unix", path, patience) })
	if errors.Is(err, fs.ErrPermission) {
		return nil, errors.New("a follower holds the database, and answers only its own user: run this command as that user")
	}
	if err != nil {
		return nil, ErrNobody
	}
	s := &snapshot{conn: conn, in: gob.NewDecoder(conn), out: gob.NewEncoder(conn)}
	var hello greeting
	err = lost(cmp.Or(conn.SetDeadline(time.Now().Add(patience)), s.in.Decode(&hello)))
	switch {
	case err != nil:
	case hello.Protocol != protocol:
		err = errors.New("a follower of another version holds the database: use the same program, or stop the follower")
	case hello.Err != "":
		err = errors.New(hello.Err)
	default:
		s.engine = hello.Engine
		return s, nil
	}
	conn.Close()
	return nil, err
}

// lost explains an error of the connection.
func lost(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("%w: the follower that holds it has not answered for %s; see whether it is suspended", store.ErrUnavailable, patience)
	default:
		return ErrNobody
	}
}

func (s *snapshot) ask(q request) (r reply, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err = cmp.Or(s.conn.SetDeadline(time.Now().Add(patience)), s.out.Encode(q)); err == nil {
		err = s.in.Decode(&r)
	}
	if err != nil {
		s.conn.Close() // a late reply must not be taken for the next one
		return r, lost(err)
	}
	if r.Damaged {
		return r, damage(r.Err)
	}
	if r.Err != "" {
		return r, errors.New(r.Err)
	}
	return r, nil
}

// damage is the text of the server's [store.ErrDamaged].
type damage string

func (d damage) Error() string { return string(d) }
func (damage) Unwrap() error   { return store.ErrDamaged }

func (s *snapshot) Get(c store.Column, key []byte) ([]byte, error) {
	values, err := s.GetMany(c, [][]byte{key})
	if err != nil {
		return nil, err
	}
	return values[0], nil
}

func (s *snapshot) GetMany(c store.Column, keys [][]byte) ([][]byte, error) {
	values := make([][]byte, len(keys))
	if len(keys) == 0 {
		return values, nil
	}
	r, err := s.ask(request{Column: c, Keys: keys})
	if err != nil {
		return nil, err
	}
	data := wire.Read(r.Data)
	for i := range values {
		if data.Number() == 1 {
			values[i] = data.Bytes()
		}
	}
	return values, data.End()
}

func (s *snapshot) Scan(c store.Column, keys store.Range, yield func(key, value []byte) bool) error {
	// An empty End, which makes the range empty, would come out of gob as an open one.
	for size := firstPage; !keys.Empty(); size = min(4*size, lastPage) {
		r, err := s.ask(request{Column: c, Range: keys, Bytes: size})
		if err != nil {
			return err
		}
		var key []byte
		for data := wire.Read(r.Data); data.More(); {
			if key = data.Bytes(); !yield(key, data.Bytes()) {
				return nil
			}
		}
		if !r.More {
			break
		}
		keys = keys.After(key)
	}
	return nil
}

func (s *snapshot) Close() error {
	s.conn.Close() // it may be closed already, and nothing is unsent
	return nil
}
