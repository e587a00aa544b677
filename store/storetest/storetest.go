// Package storetest checks that an engine keeps the contract of package store.
package storetest

import (
	"bytes"
	"context"
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/store"
)

// Run checks an engine, in a subtest for each part of the contract. Each call of
// location returns a new place that holds no database; for an engine that keeps
// folders, that is [testing.TB.TempDir].
func Run(t *testing.T, engine store.Engine, location func(testing.TB) string) {
	for _, check := range []struct {
		name string
		run  func(*testing.T, place)
	}{
		{"Modes", modes},
		{"OneWriter", oneWriter},
		{"Fencing", fencing},
		{"EmptyValues", emptyValues},
		{"Limits", limits},
		{"Aliasing", aliasing},
		{"Bulk", bulk},
		{"LargeValues", largeValues},
		{"Clear", clearing},
		{"Atomicity", atomicity},
		{"CallsFromAScan", callsFromAScan},
		{"UseAfterClose", useAfterClose},
		{"CloseDuringUse", closeDuringUse},
		{"Model", followsModel},
	} {
		t.Run(check.name, func(t *testing.T) { check.run(t, place{engine, location(t)}) })
	}
}

// A place is where one check keeps its database.
type place struct {
	engine   store.Engine
	location string
}

// tester is what [testing.T] and rapid's T have in common.
type tester interface {
	require.TestingT
	Cleanup(func())
}

func (p place) try(mode store.Mode) (store.Store, error) {
	return store.Open(context.Background(), p.location, mode, p.engine)
}

func (p place) open(t tester, mode store.Mode) store.Store {
	s, err := p.try(mode)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

func (p place) write(t tester) (store.Store, store.Writer) {
	s := p.open(t, store.Create)
	w, err := s.Writer(context.Background())
	require.NoError(t, err)
	return s, w
}

// snapshot leaves the closing to the store.
func snapshot(t tester, s store.Store) store.Snapshot {
	snap, err := s.Snapshot()
	require.NoError(t, err)
	return snap
}

func set(key, value string) store.Batch {
	return store.Batch{store.State: {{Key: []byte(key), Value: []byte(value)}}}
}

func get(t tester, r store.Reader, key string) []byte {
	value, err := r.Get(store.State, []byte(key))
	require.NoError(t, err)
	return value
}

func rows(t tester, r store.Reader, c store.Column, within store.Range) (all []store.Write) {
	require.NoError(t, r.Scan(c, within, func(key, value []byte) bool {
		all = append(all, store.Write{Key: bytes.Clone(key), Value: bytes.Clone(value)})
		return true
	}))
	return all
}

// sameRows is require.Equal without a report as long as the rows.
func sameRows(t tester, want, got []store.Write) {
	for i := range min(len(want), len(got)) {
		if w, g := want[i], got[i]; !bytes.Equal(w.Key, g.Key) || !bytes.Equal(w.Value, g.Value) || g.Value == nil {
			require.Failf(t, "wrong row", "row %d is %.40x=%.40x, not %.40x=%.40x", i, g.Key, g.Value, w.Key, w.Value)
		}
	}
	require.Equal(t, len(want), len(got), "number of rows") //nolint:testifylint // Len would print them all
}

func number(i int) []byte { return binary.BigEndian.AppendUint64(nil, uint64(i)) }

// numbered returns n writes in key order, whose values have size bytes.
func numbered(n, size int, salt byte) []store.Write {
	writes := make([]store.Write, n)
	for i := range writes {
		writes[i] = store.Write{Key: number(i), Value: bytes.Repeat([]byte{byte(i) ^ salt}, size)}
	}
	return writes
}
