package pgclient

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestHostaddrReplacesTheLookUpAndNotTheNameForTLS(t *testing.T) {
	config, _, err := Parse("postgres://first,second/name?sslmode=verify-full&hostaddr=127.0.0.2,::1")
	require.NoError(t, err)
	require.Equal(t, "first", config.ConnConfig.TLSConfig.ServerName)
	for host, want := range map[string]string{"first": "127.0.0.2", "second": "::1"} {
		addresses, err := config.ConnConfig.LookupFunc(t.Context(), host)
		require.NoError(t, err)
		require.Equal(t, []string{want}, addresses)
	}
}
