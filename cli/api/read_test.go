package api_test

import (
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/cli/api"
)

// walk returns the keys on all pages, and how many pages there were.
func (s *server) walk(target string) (keys []string, pages int) {
	for page := ""; pages == 0 || page != ""; pages++ {
		a := s.get("%s&page=%s", target, page)
		require.Equal(s, 200, a.status, a.body)
		keys, page = append(keys, a.keys()...), a.Next
	}
	return keys, pages
}

func TestAnyStringIsAKey(t *testing.T) {
	s := start(t, 5, api.Config{})
	keys := []string{"", "..", "a/b", "a&b=c;d", "<script>", "\x00\xff", strings.Repeat("\n", backend.MaxKey)}
	for i, key := range keys {
		tip := s.follow(put(strconv.Itoa(i), key))
		a := s.get("/tables/words/row?key=%s", url.QueryEscape(key))
		assert.Equal(t, tip, a.Point)
		assert.Equal(t, strconv.Quote(strconv.Itoa(i)), string(a.Value))
	}
	all, _ := s.walk("/tables/words/rows?limit=1")
	assert.Len(t, all, len(keys))

	absent := s.get("/tables/words/row?key=absent")
	assert.Equal(t, "404 not_found", absent.refusal())
	assert.Equal(t, s.Tip(), absent.Point)
}

func TestBoundsAndPagesInBothDirections(t *testing.T) {
	s := start(t, 5, api.Config{})
	s.follow(put("", "", "a", "ab", "b"))
	s.follow(func(tx *backend.Tx) {
		for _, c := range []cell{{"a", 1}, {"a", 255}, {"ab", 1}, {"b", 2}} {
			cells.Put(tx, c, 0)
		}
	})
	shorten := strings.NewReplacer(`{"owner":`, "", `,"n":`, "", "}", "", `""`, "-", `"`, "")
	for query, want := range map[string]string{
		"words/rows?":                           "- a ab b",
		"words/rows?prefix=a":                   "a ab",
		"words/rows?prefix=":                    "- a ab b",
		"words/rows?from=a&before=b":            "a ab",
		"words/rows?after=a":                    "ab b",
		"words/rows?through=a":                  "- a",
		"words/rows?before=":                    "",
		"words/rows?from=b&before=a":            "",
		"cells/rows?prefix=a":                   "a1 a255",
		"cells/rows?prefix=a&prefix=255":        "a255",
		"cells/rows?after=a":                    "ab1 b2",
		"cells/rows?after=a&after=1":            "a255 ab1 b2",
		"cells/rows?through=ab":                 "a1 a255 ab1",
		"cells/rows?prefix=a&from=a&from=2":     "a255",
		"cells/rows?before=ab&before=1&from=a1": "",
	} {
		keys := strings.Fields(want)
		for _, reverse := range []bool{false, true} {
			for _, limit := range []int{1, 2, 100} {
				got, pages := s.walk(fmt.Sprintf("/tables/%s&limit=%d&reverse=%t", query, limit, reverse))
				assert.Equal(t, strings.Join(keys, " "), shorten.Replace(strings.Join(got, " ")), query)
				assert.Equal(t, max(1, (len(keys)+limit-1)/limit), pages, query)
			}
			slices.Reverse(keys)
		}
	}
}

func TestLargeIntegersSurviveJavaScript(t *testing.T) {
	s := start(t, 5, api.Config{})
	s.apply(math.MaxUint64-1, func(tx *backend.Tx) { cells.Put(tx, cell{"a", 1}, math.MaxUint64) }, 0)
	assert.JSONEq(t, `{"point":{"slot":"18446744073709551614","hash":"2331"},"value":"18446744073709551615"}`,
		s.get("/tables/cells/row?key=a&key=1").body)
	assert.Contains(t, s.get("/status").body, `"tip":{"slot":"18446744073709551614"`)
}

func TestReadsInThePast(t *testing.T) {
	s := start(t, 3, api.Config{})
	first := s.apply(10, put("10", "k"), 0)
	assert.Equal(t, "404 not_found", s.get("/tables/words/row?key=k&at=origin").refusal())
	s.apply(20, put("20", "k"), 0)
	thirty := s.apply(30, put("30", "k"), 0)
	orphan := s.apply(40, put("orphan", "k"), 0)
	require.NoError(t, s.RollBack(thirty))
	s.apply(40, put("40", "k"), 0)
	s.apply(50, put("50", "k"), 0)

	for query, slot := range map[string]uint64{
		"": 50, "at=50": 50, "at=49": 40, "at=20": 20, "at=" + text(thirty): 30, "at=" + text(s.Tip()): 50,
		"confirmations=0": 50, "confirmations=1": 40, "confirmations=3": 20,
	} {
		a := s.get("/tables/words/row?key=k&%s", query)
		assert.Equal(t, slot, a.Point.Slot, query)
		assert.Equal(t, fmt.Sprintf(`"%d"`, slot), string(a.Value), query)
	}
	for query, refusal := range map[string]string{
		"at=51": "409 not_held", "at=" + text(orphan): "409 not_held",
		"at=19": "410 too_old", "at=" + text(first): "410 too_old", "at=origin": "410 too_old", "confirmations=4": "410 too_old",
	} {
		assert.Equal(t, refusal, s.get("/tables/words/row?key=k&%s", query).refusal(), query)
	}
}

func TestPagesKeepToTheirPoint(t *testing.T) {
	s := start(t, 2, api.Config{})
	base := s.follow(put("base", "a"))
	pinned := s.follow(put("old", "a", "b"))
	second := "/tables/words/rows?limit=1&page=" + s.get("/tables/words/rows?limit=1").Next

	s.follow(put("new", "a", "b"))
	for _, query := range []string{"", "&confirmations=0", "&at=3"} {
		a := s.get("%s%s", second, query)
		assert.Equal(t, pinned, a.Point)
		assert.Equal(t, `"old"`, string(a.Rows[0].Value))
	}

	require.NoError(t, s.RollBack(base))
	s.follow(put("fork", "a", "b"))
	assert.Equal(t, "409 not_held", s.get("%s", second).refusal())
	assert.Contains(t, s.get("%s", second).Error.Message, "start again")
}

func TestPagesDuringBulkSyncDriftOnlyWhenAskedTo(t *testing.T) {
	s := start(t, 2, api.Config{})
	s.restore(put("old", "a", "b"))
	second := "/tables/words/rows?limit=1&page=" + s.get("/tables/words/rows?limit=1").Next
	assert.Equal(t, 200, s.get("%s", second).status)

	tip := s.restore(put("new", "a", "b"))
	assert.Equal(t, "410 too_old", s.get("%s", second).refusal())
	assert.Contains(t, s.get("%s", second).Error.Message, "drift=true")
	a := s.get("%s&drift=true", second)
	assert.Equal(t, tip, a.Point)
	assert.Equal(t, []backend.Row{{Key: []byte(`"b"`), Value: []byte(`"new"`)}}, a.Rows)
}

// wordList pages as a backend's own route would.
var wordList = api.List("/words", "List the words", func(v *backend.View, r *api.Request, page api.Page) (rows []backend.Row, next string, _ error) {
	for key, value := range words.Scan(v).Prefix(r.Param("prefix")).From(page.After).All() {
		if len(rows) == page.Limit {
			return rows, key, nil
		}
		rows = append(rows, backend.Row{Key: []byte(strconv.Quote(key)), Value: []byte(strconv.Quote(value))})
	}
	return rows, "", nil
}).Require("prefix", "How they start.").Allow("unused", "Nothing.")

func TestPagesEndAtTheirBytes(t *testing.T) {
	s := start(t, 2, api.Config{Routes: []api.Route{wordList}, Limits: api.Limits{PageBytes: 2500}})
	s.follow(put(strings.Repeat("x", 1000), "a", "b", "c", "e"))
	s.follow(put(strings.Repeat("x", 9000), "d"))
	for _, target := range []string{"/tables/words/rows?", "/words?prefix=&unused=1"} {
		keys, pages := s.walk(target)
		assert.Equal(t, []string{`"a"`, `"b"`, `"c"`, `"d"`, `"e"`}, keys)
		assert.Equal(t, 4, pages, "a and b, c, d alone beyond the limit, e")
	}
}

func TestBadRequestsNameTheirCause(t *testing.T) {
	s := start(t, 2, api.Config{Routes: []api.Route{wordList}, Limits: api.Limits{PageRows: 50}})
	s.follow(put("", "a", "b"))
	page := s.get("/tables/words/rows?limit=1").Next
	for target, cause := range map[string]string{
		"/tables/nope/rows":                            "no table",
		"/tables/words/row":                            "give key once for each field",
		"/tables/cells/row?key=a":                      "owner, n",
		"/tables/cells/row?key=a&key=256":              "not a valid uint8",
		"/tables/cells/rows?from=a&from=1&from=2":      "a key has 2 fields",
		"/tables/words/row?key=a&confirmation=1":       `no parameter "confirmation"`,
		"/tables/words/row?key=a&limit=1":              `no parameter "limit"`,
		"/tables/words/row?key=%zz":                    "malformed",
		"/tables?at=1&at=1":                            "only once",
		"/tables?at=":                                  "SLOT:HASH",
		"/tables?at=1:":                                "SLOT:HASH",
		"/tables?at=1&confirmations=1":                 "not both",
		"/tables?confirmations=-1":                     "a number of blocks",
		"/tables/words/rows?limit=51":                  "from 1 to 50",
		"/tables/words/rows?limit=0":                   "from 1 to 50",
		"/tables/words/rows?reverse=maybe":             "true or false",
		"/tables/words/rows?page=junk":                 "not the next",
		"/tables/words/rows?page=" + page[1:]:          "not the next",
		"/tables/words/rows?reverse=true&page=" + page: "not the next",
		"/tables/words/rows?prefix=&page=" + page:      "not the next",
		"/tables/cells/rows?page=" + page:              "not the next",
		"/words":                                       "prefix is missing",
		"/events?from=1":                               "not a point",
		"/events?from=1:aa,2:bb":                       "newest first",
	} {
		a := s.get("%s", target)
		assert.Equal(t, "400 bad_request", a.refusal(), target)
		assert.Contains(t, a.Error.Message, cause, target)
	}
}

func TestAReadAtTheFinalizedBlock(t *testing.T) {
	s := start(t, 3, api.Config{})
	follow := func(value string, finalBelow uint64) chain.Point {
		e := chain.Forward(s.next(s.Tip().Slot+1, put(value, "a")), s.Tip().Hash, 0)
		e.FinalBelow = finalBelow
		require.NoError(t, s.Apply(e))
		return s.Tip()
	}
	const target = "/tables/words/row?key=a&at=finalized"
	final := follow("final", 0)
	assert.Equal(t, "409 not_held", s.get(target).refusal())

	follow("newer", 2)
	a := s.get(target)
	assert.Equal(t, final, a.Point)
	assert.JSONEq(t, `"final"`, string(a.Value))
	assert.Contains(t, s.get("/status").body, `"final_below":2,`)

	for range 3 {
		follow("newer", 2)
	}
	assert.Equal(t, "410 too_old", s.get(target).refusal())
	tip := follow("newest", 100)
	assert.Equal(t, tip, s.get(target).Point)
}
