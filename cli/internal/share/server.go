package share

import (
	"context"
	"encoding/gob"
	"errors"
	"net"
	"os"
	"sync"
	"time"

	"github.com/chainfollow/chainfollow/internal/core/wire"
	"github.com/chainfollow/chainfollow/store"
)

// Serve shares s, which holds the folder dir for writing, until the store that it
// returns is closed. That closes s too.
func Serve(dir string, s store.Store) (store.Store, error) {
	// By the time of Close, the folder's path may lead to another follower's.
	folder, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	// Whoever made a socket that is still there has lost the folder, and so is dead.
	if err = folder.RemoveAll(socketDir); err == nil {
		err = folder.Mkdir(socketDir, 0o700)
	}
	if err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	listener, err := atSocket(dir, func(path string) (*net.UnixListener, error) {
		return net.ListenUnix("unix", &net.UnixAddr{Name: path, Net: "unix"})
	})
	if err != nil {
		return nil, errors.Join(err, folder.Remove(socketDir), folder.Close())
	}
	listener.SetUnlinkOnClose(false)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			conn, err := listener.Accept()
			if err != nil {
				time.Sleep(10 * time.Millisecond) // closed, or out of descriptors for now
				continue
			}
			running.Go(func() {
				defer conn.Close()
				defer context.AfterFunc(ctx, func() { conn.Close() })()
				converse(conn, s)
			})
		}
	})
	return served{s, sync.OnceFunc(func() {
		cancel()
		listener.Close()
		running.Wait()
		_ = folder.RemoveAll(socketDir) // the next follower removes what is left
		folder.Close()
	})}, nil
}

type served struct {
	store.Store
	stop func()
}

// Close removes the socket while the folder is still its own.
func (s served) Close() error {
	s.stop()
	return s.Store.Close()
}

func converse(conn net.Conn, s store.Store) {
	in, out := gob.NewDecoder(conn), gob.NewEncoder(conn)
	snapshot, err := s.Snapshot()
	if err != nil {
		_ = out.Encode(greeting{Protocol: protocol, Err: err.Error()}) // there is nobody else to tell
		return
	}
	defer snapshot.Close()
	var r reply
	for err = out.Encode(greeting{Protocol: protocol, Engine: s.Engine()}); err == nil; err = out.Encode(r) {
		var q request
		if in.Decode(&q) != nil {
			return
		}
		r = reply{Data: r.Data[:0]}
		if err := r.answer(q, snapshot); err != nil {
			r = reply{Err: err.Error(), Damaged: errors.Is(err, store.ErrDamaged)}
		}
	}
}

func (r *reply) answer(q request, from store.Reader) error {
	if len(q.Keys) == 0 {
		return from.Scan(q.Column, q.Range, func(key, value []byte) bool {
			if r.More = len(r.Data) >= q.Bytes; !r.More {
				r.Data = wire.AppendBytes(wire.AppendBytes(r.Data, key), value)
			}
			return !r.More
		})
	}
	values, err := from.GetMany(q.Column, q.Keys)
	for _, value := range values {
		if value == nil {
			r.Data = append(r.Data, 0)
		} else {
			r.Data = wire.AppendBytes(append(r.Data, 1), value)
		}
	}
	return err
}
