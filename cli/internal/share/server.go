package share

import (
	"context"
	"encoding/gob"
	"errors"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/chainfollow/chainfollow/internal/core/wire"
	"github.com/chainfollow/chainfollow/store"
)

// Serve shares s, which holds the folder dir for writing, until the store that it
// returns is closed. That closes s too.
func Serve(dir string, s store.Store) (store.Store, error) {
	// Whoever made a socket that is still there has lost the folder, and so is dead.
	own := filepath.Join(dir, socketDir)
	if err := os.RemoveAll(own); err != nil {
		return nil, err
	}
	if err := os.Mkdir(own, 0o700); err != nil {
		return nil, err
	}
	listener, err := atSocket(dir, func(path string) (*net.UnixListener, error) {
		return net.ListenUnix("unix", &net.UnixAddr{Name: path, Net: "unix"})
	})
	if err != nil {
		return nil, errors.Join(err, os.Remove(own))
	}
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
		os.RemoveAll(own)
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
			r = reply{Err: err.Error()}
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
