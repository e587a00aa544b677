package steps

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/memory"
)

func keysOf(t *testing.T, r store.Reader) (keys string) {
	require.NoError(t, r.Scan(store.State, store.Range{}, func(key, _ []byte) bool {
		keys += string(key)
		return true
	}))
	return keys
}

func TestFaultyStore(t *testing.T) {
	s := &faultyStore{Store: memory.New()}
	w, err := s.Writer(t.Context())
	require.NoError(t, err)
	put := func(key string) error {
		return w.Commit(store.Batch{store.State: {{Key: []byte(key), Value: []byte{}}}})
	}

	s.arm(Fault{Write: 2})
	require.NoError(t, put("a"))
	require.ErrorIs(t, put("x"), errInjected)
	require.ErrorIs(t, put("y"), errInjected)
	s.arm(Fault{Write: 1, Landed: true})
	require.ErrorIs(t, put("b"), errInjected)
	require.ErrorIs(t, put("z"), errInjected)
	assert.Equal(t, "ab", keysOf(t, w))

	s.arm(Fault{Write: 1})
	require.ErrorIs(t, w.Clear(t.Context(), store.State, store.Range{}), errInjected)
	assert.Equal(t, "b", keysOf(t, w), "half is cleared")
}
