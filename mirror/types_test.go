package mirror_test

import (
	"encoding/json"
	"math"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
)

// bothWays has the mirror write the same rows by an update, and then by a copy. It calls
// check after each, and requires that an update can delete them in between.
func bothWays(t *testing.T, r *rig, tables []backend.AnyTable, put func(*backend.Tx), check func()) {
	r.backend = backend.New(backend.Schema{Name: "types", Tables: tables}, func(tx *backend.Tx, b chain.Block[payment]) error {
		if b.Slot == 2 {
			put(tx)
		}
		return nil
	})
	sync := func(depth, n, copies int) {
		r.fork(depth, n)
		status, err := r.trySync()
		require.NoError(t, err)
		require.Equal(t, copies, status.Copies)
		differences, err := r.verify()
		require.NoError(t, err)
		require.Empty(t, differences)
	}
	sync(0, 1, 1)
	sync(0, 1, 0)
	check()
	sync(1, 0, 0)
	r.exec("DROP SCHEMA " + r.schema() + " CASCADE")
	sync(0, 1, 1)
	check()
}

func (r *rig) columnsOf(table string) string {
	return r.ask(`SELECT string_agg(attname || ' ' || format_type(atttypid, NULL), ', ' ORDER BY attnum)
		FROM pg_attribute WHERE attrelid = '` + table + `'::regclass AND attnum > 0`)
}

func (r *rig) indexesOf(table string) string {
	return r.ask(`SELECT string_agg(substring(pg_get_indexdef(indexrelid) FROM '\(.*'), ' ' ORDER BY indexrelid) FROM pg_index WHERE indrelid = '` + table + `'::regclass`)
}

// A colour has one text for most of its values.
type colour uint8

func (colour) MarshalText() ([]byte, error) { return []byte("unknown"), nil }

type Extra struct{ Note string }

func TestTypes(t *testing.T) {
	onServer(t, map[string]func(*testing.T, *rig){
		"columns": func(t *testing.T, r *rig) {
			type key struct {
				Pool evm.Address `json:"pool"`
				At   struct{ Block uint64 }
			}
			type swap struct {
				Amount *big.Int `json:"amount"`
				Tick   int32
				Gas    uint32
				Price  float64
				OK     bool
				Data   []byte
				*Extra
				Time, Zero time.Time
				Path       []struct{ Fee *big.Int }
				Absent     *int64
			}
			swaps := backend.NewTable("swaps", backend.Ordered[key](), backend.Struct[swap]())
			backend.NewIndex(swaps, "by_amount", backend.BigInt, func(_ key, s swap) *big.Int { return s.Amount })
			backend.NewMultiIndex(swaps, "by_fee", backend.BigInt, func(_ key, s swap) []*big.Int { return []*big.Int{s.Path[0].Fee, big.NewInt(1)} })
			s := swap{Amount: new(big.Int).Lsh(big.NewInt(-1), 200), Tick: -5, Gas: math.MaxUint32, Price: math.Inf(1), OK: true, Data: []byte{0, 255},
				Time: time.Date(2024, 5, 6, 7, 8, 9, 123456789, time.UTC), Zero: time.Date(0, 2, 3, 0, 0, 0, 0, time.UTC), Path: []struct{ Fee *big.Int }{{big.NewInt(3000)}}}
			k := key{Pool: evm.Address{19: 0xab}}
			k.At.Block = math.MaxUint64
			r.url = strings.Replace(r.url, "&schema", "&timezone=UTC&schema", 1)
			bothWays(t, r, backend.Tables(swaps), func(tx *backend.Tx) { swaps.Put(tx, k, s) }, func() {
				assert.Equal(t, "pool text, At.Block numeric, amount numeric, Tick integer, Gas bigint, Price double precision, OK boolean, Data bytea, "+
					"Note text, Time timestamp with time zone, Zero timestamp with time zone, Path jsonb, Absent bigint", r.columnsOf("swaps"))
				assert.Equal(t, `{"pool":"`+k.Pool.String()+`","At.Block":18446744073709551615,"amount":`+s.Amount.String()+`,"Tick":-5,"Gas":4294967295,`+
					`"Price":"Infinity","OK":true,"Data":"\\x00ff","Note":null,"Time":"2024-05-06T07:08:09.123456+00:00","Zero":"0001-02-03T00:00:00+00:00 BC",`+
					`"Path":[{"Fee": "3000"}],"Absent":null}`, r.ask("SELECT to_json(swaps)::text FROM swaps"))
				assert.Equal(t, `(pool, "At.Block") (amount)`, r.indexesOf("swaps"))
				assert.Equal(t, "1 3000", r.ask(`SELECT string_agg(key::text, ' ' ORDER BY key) FROM swaps_by_fee JOIN swaps USING (pool, "At.Block")`))
			})
		},
		"any string stays text, and no two become one": func(t *testing.T, r *rig) {
			words := backend.NewTable("words", backend.String, backend.Struct[map[string]string]())
			plain := []string{"", "NULL", `\N`, `\.`, "a\tb\r\nc", `'); DROP TABLE words; --`, `{"a",b}\`, "é😀<", `\u0000`, " "}
			bothWays(t, r, backend.Tables(words), func(tx *backend.Tx) {
				for _, word := range append([]string{"a\x00", "\xff", `{"hex":"ff"}`, strings.Repeat("\x00", backend.MaxKey)}, plain...) {
					words.Put(tx, word, map[string]string{"same": word, "_" + word: ""})
				}
			}, func() {
				for _, word := range plain {
					var same string
					require.NoError(t, r.connect().QueryRow(t.Context(), `SELECT value->>'same' FROM words WHERE key = $1`, word).Scan(&same))
					assert.Equal(t, word, same)
				}
				assert.Equal(t, "14", r.ask("SELECT count(*)::text FROM words"))
				assert.JSONEq(t, `{"same": {"hex": "6100"}, "{\"hex\":\"5f6100\"}": ""}`, r.ask(`SELECT value::text FROM words WHERE key = '{"hex":"6100"}'`))
				assert.Equal(t, "ff", r.ask(`SELECT value#>>'{same,hex}' FROM words WHERE key = '{"hex":"ff"}'`))
			})
		},
		"values that PostgreSQL would refuse": func(t *testing.T, r *rig) {
			type odd struct {
				Raw  json.RawMessage
				Huge *big.Int
			}
			table := backend.NewTable("odd", backend.Empty, backend.Struct[odd]())
			bothWays(t, r, backend.Tables(table), func(tx *backend.Tx) {
				table.Put(tx, struct{}{}, odd{json.RawMessage(`[1e999999, 1e2, "\ud800", "` + "\xff" + `"]`), new(big.Int).Lsh(big.NewInt(1), 440_000)})
			}, func() {
				assert.Equal(t, `["1e999999", 100, "�", "�"] NaN`, r.ask(`SELECT "Raw"::text || ' ' || "Huge" FROM odd`))
			})
		},
		"a key whose fields do not tell rows apart": func(t *testing.T, r *rig) {
			type hidden struct {
				Shown  uint8
				Hidden uint8 `json:"-"`
			}
			colours, pairs := backend.NewTable("colours", backend.Ordered[colour](), backend.Empty), backend.NewTable("pairs", backend.Ordered[hidden](), backend.Bool)
			bothWays(t, r, backend.Tables(colours, pairs), func(tx *backend.Tx) {
				for i := range uint8(2) {
					colours.Put(tx, colour(i), struct{}{})
					pairs.Put(tx, hidden{7, i}, true)
				}
			}, func() {
				assert.Equal(t, `(\\x00,unknown) (\\x01,unknown)`, strings.ReplaceAll(r.ask(`SELECT string_agg(colours::text, ' ' ORDER BY _key) FROM colours`), `"`, ""))
				assert.Equal(t, `(_key) ("Shown")`, r.indexesOf("pairs"))
				assert.Equal(t, "2", r.ask("SELECT count(*)::text FROM pairs"))
			})
		},
		"more rows than one batch, and more bytes than one message": func(t *testing.T, r *rig) {
			table := backend.NewTable("many", backend.Uint32, backend.String)
			bothWays(t, r, backend.Tables(table), func(tx *backend.Tx) {
				for i := range uint32(66_000) {
					table.Put(tx, i, strings.Repeat("x", 70))
				}
			}, func() { assert.Equal(t, "66000", r.ask("SELECT count(*)::text FROM many")) })
		},
		"the server's way of writing bytes and arrays makes no difference": func(t *testing.T, r *rig) {
			r.url = strings.Replace(r.url, "&schema", "&bytea_output=escape&array_nulls=off&schema", 1)
			table := backend.NewTable("optional", backend.Empty, backend.Struct[struct{ Text *string }]())
			bothWays(t, r, backend.Tables(table), func(tx *backend.Tx) { table.Put(tx, struct{}{}, struct{ Text *string }{}) },
				func() { assert.Equal(t, "true", r.ask(`SELECT ("Text" IS NULL)::text FROM optional`)) })
		},
		"a wide row stays in one piece": func(t *testing.T, r *rig) {
			type wide struct{ A, B, C, D, E, F, G, H, I, J, K, L, M, N, O, P, Q, R, S, T, U, V, W, X, Y, Z, AA, AB, AC, AD, AE, AF evm.Hash }
			table := backend.NewTable("wide", backend.Uint32, backend.Ordered[wide]())
			bothWays(t, r, backend.Tables(table), func(tx *backend.Tx) { table.Put(tx, 1, wide{}) }, func() {
				assert.Equal(t, "67", r.ask(`SELECT least(pg_column_size("A"), pg_column_size("AF"))::text FROM wide`))
				assert.Equal(t, "0", r.ask(`SELECT pg_relation_size(reltoastrelid)::text FROM pg_class WHERE oid = 'wide'::regclass`))
			})
		},
		"names": func(t *testing.T, r *rig) {
			type row struct {
				Key    string `json:"key"`
				Xmin   string `json:"xmin"`
				Select string `json:"select"`
				Held   string `json:"held"`
				Quote  string `json:"a\"; %s $1 --"` //nolint:staticcheck // it is meant to be odd
				Long1  string `json:"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaéééééé1"`
				Long2  string `json:"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaéééééé2"`
			}
			var tables []*backend.Table[string, row]
			var all []backend.AnyTable
			for _, name := range []string{"order", "order_pkey", "Order", "_order", "chainfollow_block", "pg_class", "a.b-c", strings.Repeat("x", 64), strings.Repeat("x", 63) + "y"} {
				table := backend.NewTable(name, backend.String, backend.Ordered[row]())
				tables, all = append(tables, table), append(all, table)
			}
			bothWays(t, r, all, func(tx *backend.Tx) {
				for _, table := range tables {
					table.Put(tx, table.Name(), row{"1", "2", "3", "4", "5", "6", "7"})
				}
			}, func() {
				assert.Regexp(t, `^key text, value_key text, value_xmin text, select text, held text, a"; %s \$1 -- text, a{53}_\w{8} text, a{53}_\w{8} text$`, r.columnsOf(`"order"`))
				assert.Equal(t, "(Order,1,2,3,4,5,6,7)", r.ask(`SELECT t::text FROM "Order" t`))
				assert.Equal(t, "12", r.ask(`SELECT count(*)::text FROM pg_tables WHERE schemaname = current_schema`))
			})
		},
	})
}
