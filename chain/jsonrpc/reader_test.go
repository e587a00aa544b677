package jsonrpc

import (
	"context"
	"io"
	"math"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/project/testsize"
)

// repeating sends a start, a piece some times with a pause before each, and an end.
func repeating(start, piece string, times int, pause time.Duration, end string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, start)
		for range times {
			w.(http.Flusher).Flush()
			select {
			case <-r.Context().Done():
				return
			case <-time.After(pause):
				_, _ = io.WriteString(w, piece)
			}
		}
		_, _ = io.WriteString(w, end)
	}
}

func TestStalledReplyTimesOut(t *testing.T) {
	const start = `{"id":1,"result":"`
	for name, tc := range map[string]struct {
		handler http.HandlerFunc
		after   time.Duration
	}{
		"silence":            {repeating("", " ", 1, time.Hour, okReply), defaultTimeout},
		"silence midway":     {repeating(start, "o", 1, time.Hour, `k"}`), defaultTimeout},
		"a space a second":   {repeating("", " ", 100, time.Second, okReply), defaultTimeout},
		"many spaces":        {repeating("", strings.Repeat(" \r\n\t", 4<<10), 100, time.Second, okReply), defaultTimeout},
		"a drip of content":  {repeating(start, "xxxxxxxx", 100, time.Second, `"}`), defaultTimeout},
		"a burst, then drip": {repeating(start+strings.Repeat("x", 1<<20), "x", 100, time.Second, `"}`), defaultTimeout},
		"steady for hours":   {repeating(start, strings.Repeat("x", 64<<10), 400, 20*time.Second, `"}`), time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				err := connectInMemory(t, chain.RPC{}, "", tc.handler).Call(t.Context(), "ask", nil, new(string))
				require.ErrorIs(t, err, ErrSilent)
				require.ErrorAs(t, err, new(*chain.RetryError))
				assert.Equal(t, tc.after, time.Since(began))
			})
		})
	}
}

func TestHugeReplyOnASlowLinkArrives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rate, seconds = 4 << 10, 1000
		c := connectInMemory(t, chain.RPC{}, "", repeating(`{"id":1,"result":"`, strings.Repeat("x", rate), seconds, time.Second, `"}`))
		var result string
		require.NoError(t, c.Call(t.Context(), "ask", nil, &result))
		assert.Len(t, result, rate*seconds)
	})
}

func TestCallersDeadlineIsNoTimeoutOfTheNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		c := connectInMemory(t, chain.RPC{}, "", repeating("", " ", 1, time.Hour, okReply))
		assert.Equal(t, context.DeadlineExceeded, c.Call(ctx, "ask", nil, new(string)))
	})
}

func TestRateCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := connectInMemory(t, chain.RPC{Rate: 0.5}, "", repeating(okReply, "", 0, 0, ""))
		began := time.Now()
		for range 4 {
			require.NoError(t, ask(t, c))
		}
		assert.Equal(t, 6*time.Second, time.Since(began))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, c.Call(ctx, "ask", nil, new(string)), context.DeadlineExceeded)
	})
}

// All that is allocated, garbage included, stays within twice the reply.
func TestMemoryOfAHugeReply(t *testing.T) {
	type item struct {
		Text string
		Rest [24]int
	}
	full := `{"Text":"` + strings.Repeat("x", 4<<10) + `"},`
	for name, tc := range map[string]struct{ start, piece, end, refusal string }{
		"real items":         {`{"id":1,"result":[`, full, `{}]}`, ""},
		"the id comes last":  {`{"result":[`, full, `{}],"id":1}`, ""},
		"too many items":     {`{"id":1,"result":[`, full, `{}]}`, "of 134217728 bytes"},
		"one string":         {`{"id":1,"result":[{"Text":"`, "x", `"}]}`, "for one value"},
		"one error":          {`{"id":1,"error":{"data":[`, "1,", `1]}}`, "for one value"},
		"empty items":        {`{"id":1,"result":[`, `{},`, `{}]}`, "nearly empty values"},
		"one very long list": {`{"id":1,"result":[`, `{"Text":"x"` + strings.Repeat(" ", 200) + `},`, `{}]}`, "one decoded list"},
	} {
		t.Run(name, func(t *testing.T) {
			size := 240 << 20
			if tc.refusal == "" { // so all of it is read
				size = testsize.Pick(size/10, size/2)
			}
			piece := strings.Repeat(tc.piece, 64<<10/len(tc.piece))
			c := connect(t, chain.RPC{}, serve(t, repeating(tc.start, piece, size/len(piece), 0, tc.end)))
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			err := c.Call(t.Context(), "ask", nil, new([]item))
			runtime.ReadMemStats(&after)
			if tc.refusal == "" {
				require.NoError(t, err)
			} else {
				require.ErrorIs(t, err, chain.ErrTooLarge)
				require.ErrorContains(t, err, tc.refusal)
			}
			assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(2*size))
		})
	}
}

func TestAnnouncedSizeIsRefusedUnread(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "250000000") })
	require.ErrorIs(t, ask(t, connect(t, chain.RPC{}, url)), ErrTooLarge)
}

func TestLongestTimeout(t *testing.T) {
	require.NoError(t, ask(t, connect(t, chain.RPC{Timeout: math.MaxInt64}, serve(t, always(200, okReply)))))
}
