package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/cli/internal/secrets"
)

func TestAddressWithoutHostIsOnLoopback(t *testing.T) {
	for text, want := range map[string]string{
		"8080": "127.0.0.1:8080", ":8080": "127.0.0.1:8080", "0.0.0.0:80": "0.0.0.0:80", "[::1]:0": "[::1]:0", "localhost:1": "localhost:1",
		"": "", "localhost": "", "65536": "", ":http": "", "http://localhost:80": "",
	} {
		got, err := listenAddress(text)
		assert.Equal(t, want, got, text)
		assert.Equal(t, want == "", err != nil, text)
	}
}

func TestURLsAndHeadersAsUsersWriteThem(t *testing.T) {
	flags := nodeFlags{
		urls:    []string{"http://a/?ids=1,2,https://b", " http://c, ws://c  http://d "},
		headers: []string{"authorization:Bearer a:b ", "X-Tag: 1", "x-tag: 2"},
	}
	rpc, err := flags.rpc()
	require.NoError(t, err)
	assert.Equal(t, []string{"http://a/?ids=1,2", "https://b", "http://c", "ws://c", "http://d"}, rpc.URLs)
	assert.Equal(t, "Bearer a:b", rpc.Header.Get("Authorization"))
	assert.Equal(t, []string{"1", "2"}, rpc.Header.Values("X-Tag"))
}

func TestMessagesLoseTheSecretsOfTheirURLs(t *testing.T) {
	for text, want := range map[string]string{
		"http://127.0.0.1:1: refused":              "http://127.0.0.1:1: refused",
		`Post "https://me:pw@host/v2/key?k=v": no`: `Post "https://host": no`,
		"WSS://host/key, then tcp://host?key":      "WSS://host, then tcp://host",
		"https://host/key@1":                       "https://...",
		"https://me:p/w@host":                      "https://...",
		"postgres://me:pw@h/d?password=x&schema=s": "postgres://h/d?schema=s",
	} {
		assert.Equal(t, want, secrets.Strip(text))
	}
}

func TestLogsHoldNoSecretsAndNoControls(t *testing.T) {
	for _, format := range []string{"text", "json"} {
		var out bytes.Buffer
		newLogger(newConsole(&out, true), "info", format).Warn("retry\u009b", "error", errors.New("https://host/SECRET \u009b"), "url", "ws://SECRET@host")
		assert.Regexp(t, `^[[:print:]]*https://host .*ws://host[[:print:]]*\n$`, out.String())
		assert.NotContains(t, out.String(), "SECRET")
	}
}

func FuzzPrintableJSONKeepsItsMeaning(f *testing.F) {
	f.Add("plain é \x1b[2J \x7f \u009b \u202e \U000e0041 \ufffd \\")
	f.Fuzz(func(t *testing.T, text string) {
		line, err := json.Marshal(text)
		require.NoError(t, err)
		safe := appendPrintable(nil, line)
		assert.JSONEq(t, string(line), string(safe))
		assert.False(t, bytes.ContainsFunc(safe, func(r rune) bool { return !unicode.IsPrint(r) }), "%q", safe)
	})
}

func TestProgressShowsTheRecentRateAndTheTimeLeft(t *testing.T) {
	at := func(seconds int) time.Time { return time.Unix(int64(seconds), 0) }
	m := newMeter(chain.Point{Slot: 1000, Hash: "h"}, 0, chain.UntilSlot(21_000), at(0))
	assert.Equal(t, "starting at slot 1000", m.read(at(0)).line(79))
	m.hear(chain.Health{Head: 99_000})
	assert.Equal(t, "  0%  1000/21000  0 slots/s  ? left", m.read(at(0)).line(60))

	m.reach(5000, at(1)) // a fast start, long ago
	for s := 2; s <= 61; s++ {
		m.reach(uint64(4900+100*s), at(s))
	}
	assert.Equal(t, "[##########----------]  50%  11000/21000  100 slots/s  1m40s left", m.read(at(61)).line(78))
	assert.Equal(t, " 50%  1100", m.read(at(61)).line(10))
	assert.Less(t, m.read(at(200)).rate, 20.0, "a stall lowers the rate")

	m.hear(chain.Health{Err: errors.New("down")})
	assert.Equal(t, "waiting at slot 11000", m.read(at(62)).line(79))
	m.hear(chain.Health{Head: 99_000})
	m.reach(21_000, at(63))
	assert.Equal(t, "at the head, slot 21000", m.read(at(63)).line(79))

	m.reach(0, at(64)) // a resync
	m.reach(2100, at(65))
	assert.Equal(t, " 10%  2100/21000  2100 slots/s  9s left", m.read(at(65)).line(60))
}

func TestProgressCountsFromWhereTheChainBegins(t *testing.T) {
	began := time.Now()
	m := newMeter(chain.Point{}, 0, chain.Until{}, began)
	m.hear(chain.Health{Head: 5_001_100})
	m.reach(5_000_100, began.Add(time.Second))
	m.reach(5_000_200, began.Add(2*time.Second))
	assert.Equal(t, " 10%  5000200/5001100  100 slots/s  9s left", m.read(began.Add(2*time.Second)).line(60))
}

func TestProgressTellsOfANodeThatIsBehind(t *testing.T) {
	now := time.Now()
	m := newMeter(chain.Point{Slot: 151, Hash: "h"}, 0, chain.Until{}, now)
	m.hear(chain.Health{Head: 51})
	assert.Equal(t, "waiting at slot 151; the node is at 51", m.read(now).line(80))
}

func TestLogLinesGoAboveTheStatusLine(t *testing.T) {
	var out bytes.Buffer
	c := &console{out: &out}
	c.show("bar")
	_, err := c.Write([]byte("news\n"))
	require.NoError(t, err)
	c.show("")
	assert.Equal(t, eraseLine+"bar"+eraseLine+"news\nbar"+eraseLine, out.String())
}

func TestAByteIsEscapedWhereverItStands(t *testing.T) {
	for c := range 256 {
		alone := string(appendPrintable(nil, []byte{byte(c)}))
		for at := range 16 {
			before, after := strings.Repeat("~", at), strings.Repeat(" ", 16-at)
			assert.Equal(t, before+alone+after, string(appendPrintable(nil, []byte(before+string([]byte{byte(c)})+after))))
		}
	}
}
