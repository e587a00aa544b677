package guard

import (
	"bytes"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/chainfollow/chainfollow/store"
)

// GetEach is GetMany for an engine that gains nothing from batching.
func GetEach(v View, c store.Column, keys [][]byte) ([][]byte, error) {
	values := make([][]byte, len(keys))
	for i, key := range keys {
		var err error
		if values[i], err = v.Get(c, key); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// RunSize is the most keys in a run of [GetSorted].
const RunSize = 128

// GetSorted is GetMany for an engine that keeps files. It gives get runs of keys in key
// order, since neighbours share their files' indexes and filters, and reads several
// runs at once, to use the other cores and to keep the disk busy.
func GetSorted(keys [][]byte, get func(run [][]byte) ([][]byte, error)) ([][]byte, error) {
	if len(keys) <= RunSize {
		return get(keys)
	}
	order := make([]int, len(keys))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return bytes.Compare(keys[a], keys[b]) })

	values := make([][]byte, len(keys))
	var reading errgroup.Group
	reading.SetLimit(max(runtime.GOMAXPROCS(0), 4))
	for places := range slices.Chunk(order, RunSize) {
		reading.Go(func() error {
			run := make([][]byte, len(places))
			for i, place := range places {
				run[i] = keys[place]
			}
			found, err := get(run)
			for i, value := range found {
				values[places[i]] = value
			}
			return err
		})
	}
	if err := reading.Wait(); err != nil {
		return nil, err
	}
	return values, nil
}
