package pgclient

import (
	"context"
	"errors"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/store"
)

func TestQuietCountsOnlyWhileTheClientWaits(t *testing.T) {
	config, _, err := Parse("postgres://user@127.0.0.1/name")
	require.NoError(t, err)
	config.ConnConfig.DialFunc = func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("no server") }
	synctest.Test(t, func(t *testing.T) {
		s, began := new(socket), time.Now()
		s.aside.Store(true)
		time.AfterFunc(time.Hour, func() { s.aside.Store(false) })
		require.ErrorIs(t, watch(t.Context(), config.ConnConfig, s), store.ErrUnavailable)
		assert.WithinDuration(t, began.Add(time.Hour+quietLimit), time.Now(), time.Second)
	})
}
