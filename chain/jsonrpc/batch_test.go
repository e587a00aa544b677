package jsonrpc

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
)

// echoing serves calls whose result is their parameter, and lets quirk turn the
// responses to a batch into a reply. It counts the requests.
func echoing(t *testing.T, cfg chain.RPC, quirk func(items []string) (status int, body string)) (*Client, *atomic.Int32) {
	t.Helper()
	requests := new(atomic.Int32)
	return connect(t, cfg, serve(t, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		body, _ := io.ReadAll(r.Body)
		single := body[0] == '{'
		if single {
			body = fmt.Appendf(nil, "[%s]", body)
		}
		var calls []struct{ ID, Params int }
		assert.NoError(t, json.Unmarshal(body, &calls))
		var items []string
		for _, call := range calls {
			items = append(items, fmt.Sprintf(`{"id":%d,"result":%d}`, call.ID, call.Params))
		}
		if single {
			always(200, items[0])(w, r)
			return
		}
		always(quirk(items))(w, r)
	})), requests
}

func array(items []string) (int, string) { return 200, "[" + strings.Join(items, ",") + "]" }

func failure(id any, code int, message string) string {
	return fmt.Sprintf(`{"id":%v,"error":{"code":%d,"message":%q}}`, id, code, message)
}

func numbered(n int) []Call {
	calls := make([]Call, n)
	for i := range calls {
		calls[i] = Call{Method: "echo", Params: 100 + i, Result: new(int)}
	}
	return calls
}

func requireEchoed(t *testing.T, calls []Call) {
	t.Helper()
	for _, call := range calls {
		require.NoError(t, call.Err)
		require.Equal(t, call.Params, *call.Result.(*int))
		require.Positive(t, call.Size)
	}
}

func TestBatchLearnsTheLimit(t *testing.T) {
	for name, tc := range map[string]struct {
		limit  int
		refuse func(items []string) (int, string)
	}{
		"one error object": {10, func([]string) (int, string) { return 200, failure("null", -32600, "Invalid Request") }},
		"with an id":       {10, func([]string) (int, string) { return 500, failure(1, -32600, "no") }},
		"in an array":      {7, func([]string) (int, string) { return array([]string{failure(1, -32600, "batch too large")}) }},
		"status 413":       {5, func([]string) (int, string) { return 413, "too long" }},
		"no batches":       {1, func([]string) (int, string) { return 403, "upgrade your plan" }},
		"empty array":      {1, func([]string) (int, string) { return array(nil) }},
		"on every item": {3, func(items []string) (int, string) {
			for i := range items {
				items[i] = failure(i+1, 31, "Batch of more than 3 requests are not allowed")
			}
			return array(items)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			c, requests := echoing(t, chain.RPC{}, func(items []string) (int, string) {
				if len(items) > tc.limit {
					return tc.refuse(items)
				}
				return array(items)
			})
			calls := numbered(100)
			require.NoError(t, c.Batch(t.Context(), calls))
			requireEchoed(t, calls)
			assert.Equal(t, tc.limit, c.MaxBatch())

			requests.Store(0)
			require.ErrorIs(t, c.Together(t.Context(), numbered(tc.limit+1)), ErrBatchRefused)
			require.NoError(t, c.Together(t.Context(), numbered(tc.limit)))
			require.NoError(t, c.Batch(t.Context(), numbered(3*tc.limit)))
			assert.EqualValues(t, 4, requests.Load())
		})
	}
}

func TestBatchAsksAgainForWhatIsLeftOut(t *testing.T) {
	for name, tc := range map[string]struct {
		maxReply int64
		quirk    func(items []string) []string
		together error
	}{
		"reversed":       {0, func(items []string) []string { slices.Reverse(items); return items }, nil},
		"second missing": {0, func(items []string) []string { return slices.Delete(items, 1, 2) }, ErrBatchRefused},
		"first missing":  {0, func(items []string) []string { return items[1:] }, ErrBatchRefused},
		"over our limit": {100, func(items []string) []string { return items }, ErrTooLarge},
		"over the node's limit": {0, func(items []string) []string {
			for i := 3; i < len(items); i++ {
				items[i] = failure(i+1, -32003, "response too large")
			}
			return items
		}, ErrTooLarge},
	} {
		t.Run(name, func(t *testing.T) {
			c, _ := echoing(t, chain.RPC{MaxReply: tc.maxReply}, func(items []string) (int, string) { return array(tc.quirk(items)) })
			require.ErrorIs(t, c.Together(t.Context(), numbered(20)), tc.together)
			calls := numbered(20)
			require.NoError(t, c.Batch(t.Context(), calls))
			requireEchoed(t, calls)
		})
	}
}

func TestBatchKeepsErrorsApart(t *testing.T) {
	c, _ := echoing(t, chain.RPC{}, func(items []string) (int, string) {
		return array([]string{failure(1, -32000, "unknown block"), `{"id":2,"result":null}`, items[2]})
	})
	calls := numbered(3)
	require.NoError(t, c.Batch(t.Context(), calls))
	require.EqualError(t, calls[0].Err, "RPC error -32000: unknown block")
	require.ErrorIs(t, calls[1].Err, ErrNull)
	requireEchoed(t, calls[2:])
}

func TestBatchRefusesTwoAnswersToOneCall(t *testing.T) {
	c, _ := echoing(t, chain.RPC{}, func(items []string) (int, string) { return array(append(items, `{"id":1,"result":0}`)) })
	require.ErrorIs(t, c.Batch(t.Context(), numbered(3)), ErrMalformed)
}

func TestRefusalOfEverythingTeachesNoLimit(t *testing.T) {
	c := connect(t, chain.RPC{}, serve(t, always(403, "bad key")))
	require.EqualError(t, c.Batch(t.Context(), numbered(8)), "HTTP 403 Forbidden: bad key")
	assert.Equal(t, maxBatch, c.MaxBatch())
}

func TestNothingOfAnEarlierAttemptShowsThrough(t *testing.T) {
	result := struct{ A, B int }{A: 1}
	_, err := decode(strings.NewReader(`{"id":1,"result":{"B":2}}`), []Call{{Result: &result}})
	require.NoError(t, err)
	assert.Equal(t, struct{ A, B int }{B: 2}, result)
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(`[{"id":2,"result":[1]},{"result":[],"id":"1"},{"id":3,"error":{"code":1,"message":"m","data":[]}}]`))
	f.Add([]byte(`{"id":null,"error":"no"}`))
	f.Fuzz(func(t *testing.T, reply []byte) {
		calls := []Call{{Result: new([]int)}, {Result: new([]int)}, {Result: new([]int)}}
		answered, err := new(Client).answer(bytes.NewReader(reply), new(http.Response), calls)
		if err != nil {
			require.NotContains(t, err.Error(), "\x1b")
			return
		}
		require.True(t, json.Valid(reply))
		require.Positive(t, answered)
		for _, call := range calls[:answered] {
			require.NotErrorIs(t, call.Err, errUnanswered)
			require.True(t, call.Err != nil || *call.Result.(*[]int) != nil, "a call succeeded without a result")
		}
	})
}
