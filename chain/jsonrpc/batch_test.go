package jsonrpc

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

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
		"status 500":       {4, func([]string) (int, string) { return 500, "oops" }},
		"plain text":       {1, func([]string) (int, string) { return 200, "one at a time, please" }},
		"other JSON":       {6, func([]string) (int, string) { return 200, `{"message":"no"}` }},
		"in any words": {3, func(items []string) (int, string) {
			for i := range items {
				items[i] = failure(i+1, -32000, "zu viele Aufrufe")
			}
			return array(items)
		}},
		"past the limit": {3, func(items []string) (int, string) {
			for i := 3; i < len(items); i++ {
				items[i] = failure(i+1, -32000, "enough")
			}
			return array(items)
		}},
		"empty array": {1, func([]string) (int, string) { return array(nil) }},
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

// answering serves each call by a function of the call and the size of its
// request, which returns the "result" or "error" member. It records the sizes.
func answering(t *testing.T, member func(method string, param, size int) string) (*Client, *[]int) {
	t.Helper()
	var sizes []int
	return connectInMemory(t, chain.RPC{}, "", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var calls []struct {
			ID, Params int
			Method     string
		}
		assert.NoError(t, json.Unmarshal([]byte("["+strings.Trim(string(body), "[]")+"]"), &calls))
		sizes = append(sizes, len(calls))
		var items []string
		for _, call := range calls {
			items = append(items, fmt.Sprintf(`{"id":%d,%s}`, call.ID, cmp.Or(member(call.Method, call.Params, len(calls)), fmt.Sprint(`"result":`, call.Params))))
		}
		always(array(items))(w, r)
	}), &sizes
}

func TestMethodThatIsRefusedInBatchesIsAskedAlone(t *testing.T) {
	for _, words := range []string{"[Request ID: a%d-f] Method logs is not permitted as part of batch requests", "nein %d"} {
		for _, place := range []int{0, 3} {
			synctest.Test(t, func(t *testing.T) {
				refusals := 0
				c, sizes := answering(t, func(method string, _, size int) string {
					if method != "logs" || size == 1 {
						return ""
					}
					refusals++
					return fmt.Sprintf(`"error":{"code":-32007,"message":"`+words+`"}`, refusals)
				})
				calls := numbered(8)
				calls[place].Method = "logs"
				require.NoError(t, c.Batch(t.Context(), calls))
				requireEchoed(t, calls)
				assert.Equal(t, maxBatch, c.MaxBatch(), "other methods still share requests")

				*sizes = nil
				calls[place].Method, calls[2].Method = "echo", "logs"
				require.ErrorIs(t, c.Together(t.Context(), calls), ErrBatchRefused)
				require.NoError(t, c.Batch(t.Context(), calls))
				assert.Equal(t, []int{2, 1, 5}, *sizes)

				time.Sleep(2 * relearn)
				assert.Equal(t, len(calls), c.batchable(calls), "the refusal may have been an accident")
			})
		}
	}
}

func TestBatchKeepsErrorsApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, sizes := answering(t, func(_ string, param, _ int) string {
			return map[int]string{100: `"error":{"code":-32000,"message":"unknown block"}`, 101: `"result":null`}[param]
		})
		for range 3 {
			calls := numbered(3)
			require.NoError(t, c.Together(t.Context(), calls))
			require.EqualError(t, calls[0].Err, "RPC error -32000: unknown block")
			require.ErrorIs(t, calls[1].Err, ErrNull)
			requireEchoed(t, calls[2:])
		}
		assert.Equal(t, []int{3, 1, 3, 3}, *sizes, "one trial shows that the error is the call's own")
	})
}

func TestErrorThatPassesIsNoRefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		member := `"error":{"code":-32000,"message":"not yet"}`
		c, _ := answering(t, func(string, int, int) (once string) {
			once, member = member, ""
			return once
		})
		calls := numbered(5)
		require.NoError(t, c.Together(t.Context(), calls))
		require.ErrorContains(t, calls[0].Err, "not yet")
		require.NoError(t, c.Together(t.Context(), calls))
		requireEchoed(t, calls)
	})
}

func TestBatchOverTheWholeAllowanceShrinks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		allowance := 10
		c, _ := answering(t, func(_ string, _, size int) string {
			if size > allowance {
				return `"error":{"code":-32005,"message":"too many requests"}`
			}
			return ""
		})
		for range 30 {
			require.NoError(t, c.Batch(t.Context(), numbered(100)))
		}
		calls := numbered(100)
		require.NoError(t, c.Batch(t.Context(), calls))
		requireEchoed(t, calls)

		allowance = 0
		require.NoError(t, c.Batch(t.Context(), calls))
		require.ErrorIs(t, calls[0].Err, chain.ErrBusy)
		assert.Equal(t, 10, c.MaxBatch(), "a size that has got through is not to blame")
	})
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
	_, err := decode(replyOf(`{"id":1,"result":{"B":2}}`), []Call{{Result: &result}})
	require.NoError(t, err)
	assert.Equal(t, struct{ A, B int }{B: 2}, result)
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(`[{"id":2,"result":[1]},{"result":[],"id":"1"},{"id":3,"error":{"code":1,"message":"m","data":[]}}]`))
	f.Add([]byte(`{"id":null,"error":"no"}`))
	f.Fuzz(func(t *testing.T, reply []byte) {
		calls := []Call{{Result: new([]int)}, {Result: new([]int)}, {Result: new([]int)}}
		answered, err := new(Client).answer(replyOf(string(reply)), new(http.Response), calls)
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
