package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/url"
	"time"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store/postgres"
	"github.com/chainfollow/chainfollow/store/postgres/pgtest"
)

func init() { groups["storage/6-postgres/far"] = raceFarServer }

// raceFarServer compares two ways to write utxo, where each read of an old row is a round trip.
func raceFarServer(ctx context.Context, b *bench) error {
	const before = 2000
	n := b.pick(300, 1000)
	events := utxo.chain(before+n, deep)
	return b.compare(ctx, fmt.Sprintf("PostgreSQL 1 ms away, utxo with Get, %d blocks", n),
		resumedFarAway(worker, events[:before], events[before:]), "with GetMany", resumedFarAway(bulkWorker, events[:before], events[before:]))
}

// bulkWorker is utxo as a user writes it who counts round trips.
var bulkWorker = backend.New(worker.Schema(), func(tx *backend.Tx, b chain.Block[work]) error {
	_, found := outputs.GetMany(tx, b.Body.spends)
	for i, key := range b.Body.spends {
		if !found[i] {
			return fmt.Errorf("output %x is not there to spend", key)
		}
		outputs.Delete(tx, key)
	}
	for i := range b.Body.outputs {
		outputs.Put(tx, b.Body.outputs[i].key, b.Body.outputs[i].value[:])
	}
	return nil
})

// resumedFarAway restores some blocks, and times the rest as after a restart: none of
// the earlier rows is in memory.
func resumedFarAway(indexer backend.Backend[work], before, timed []chain.Event[work]) side {
	return onNewServer(func(server *pgtest.Server) side {
		return func(ctx context.Context, _ string) (outcome, error) {
			if _, err := restoreAt(ctx, server.URL(), indexer, before); err != nil {
				return outcome{}, err
			}
			far, stop, err := delayed(server.URL(), time.Millisecond)
			if err != nil {
				return outcome{}, err
			}
			defer stop()
			return restoreAt(ctx, far, indexer, timed)
		}
	})
}

func restoreAt(ctx context.Context, location string, indexer backend.Backend[work], events []chain.Event[work]) (outcome, error) {
	db, err := postgres.Open(location)
	if err != nil {
		return outcome{}, err
	}
	defer db.Close()
	start := time.Now()
	if err := follower.Follow(ctx, db, indexer, queueOf(events), follower.Options{}); err != nil {
		return outcome{}, err
	}
	speed := rate(len(events), "blocks", time.Since(start))
	digest, _, err := follower.Digest(ctx, db)
	return outcome{digest, []figure{speed}}, err
}

// delayed returns the URL of a proxy that adds a delay to each round trip to a server.
func delayed(server string, delay time.Duration) (location string, stop func(), err error) {
	u, err := url.Parse(server)
	if err != nil {
		return "", nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	address := u.Host
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(client, address, delay)
		}
	}()
	u.Host = listener.Addr().String()
	return u.String(), func() { listener.Close() }, nil
}

// relay holds back each piece of a reply for the delay. The next pieces are read
// meanwhile, so the link is long but not narrow.
func relay(client net.Conn, address string, delay time.Duration) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client) // either end may hang up
		server.Close()
	}()
	type piece struct {
		bytes []byte
		due   time.Time
	}
	pieces := make(chan piece, 1024)
	go func() {
		defer close(pieces)
		for buffer := make([]byte, 64<<10); ; {
			n, err := server.Read(buffer)
			if err != nil {
				return
			}
			pieces <- piece{append([]byte{}, buffer[:n]...), time.Now().Add(delay)}
		}
	}()
	for p := range pieces {
		time.Sleep(time.Until(p.due))
		_, _ = client.Write(p.bytes) // if the client has gone, the copy above ends too
	}
}
