package state

import "github.com/chainfollow/chainfollow/store"

// uncached reads through a buffer and adds nothing to it, so that a read of the
// whole state stays within the budget.
type uncached struct{ *Buffer }

func (u uncached) Get(key []byte) ([]byte, error) {
	if value, ok := u.peek(key); ok {
		return value, nil
	}
	return u.store.Get(store.State, key)
}

func (u uncached) GetMany(keys [][]byte) ([][]byte, error) {
	values, err := u.store.GetMany(store.State, keys)
	if err != nil {
		return nil, err
	}
	for i, key := range keys {
		if value, ok := u.peek(key); ok {
			values[i] = value
		}
	}
	return values, nil
}
