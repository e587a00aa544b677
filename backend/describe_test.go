package backend_test

import (
	"encoding/json"
	"math/big"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
)

func TestATableDescribesItself(t *testing.T) {
	type key struct {
		Inner struct{ N int16 } `json:"inner"`
		Price *big.Int          `json:"price"`
	}
	type tree struct {
		Hash     [2]byte `json:"hash"`
		Children []*tree `json:"children"`
	}
	table := backend.NewTable("trees", backend.Ordered[key](), backend.Struct[tree]())
	backend.NewIndex(table, "is_leaf", backend.Bool, func(_ key, t tree) bool { return len(t.Children) == 0 })
	described, err := json.Marshal(table.Describe())
	require.NoError(t, err)
	assert.JSONEq(t, `{
		"name": "trees",
		"key": {"kind": "object", "fields": [
			{"name": "inner", "type": {"kind": "object", "fields": [{"name": "N", "type": {"kind": "int", "bits": 16}}]}},
			{"name": "price", "type": {"kind": "bigint"}}]},
		"value": {"kind": "object", "fields": [
			{"name": "hash", "type": {"kind": "bytes"}},
			{"name": "children", "type": {"kind": "list", "elem": {"kind": "any", "nullable": true}}}]},
		"key_fields": [{"name": "inner.N", "type": {"kind": "int", "bits": 16}}, {"name": "price", "type": {"kind": "bigint"}}],
		"indexes": [{"name": "is_leaf", "key_fields": [{"name": "key", "type": {"kind": "bool"}}]}]
	}`, string(described))
}

func TestHoldingChangesOnlyTheDescription(t *testing.T) {
	codec := backend.NewCodec[any]("dynamic", nil, nil)
	plain := backend.NewTable("t", backend.String, codec)
	held := backend.NewTable("t", backend.String, backend.WithType(reflect.TypeFor[Order](), codec))
	assert.Equal(t, backend.KindAny, plain.Describe().Value.Kind)
	assert.Equal(t, "Owner", held.Describe().Value.Fields[0].Name)
	_, plainName := plain.Codecs()
	_, heldName := held.Codecs()
	assert.Equal(t, plainName, heldName)
}

type marshalled string

func (m marshalled) MarshalText() ([]byte, error) { return []byte(m), nil }

type appended string

func (a appended) MarshalText() ([]byte, error)        { return a.AppendText(nil) }
func (a appended) AppendText(b []byte) ([]byte, error) { return append(b, a...), nil }

func TestTextIsEscapedAsByPackageJSON(t *testing.T) {
	type texts struct {
		Plain      string
		Marshalled marshalled
		Appended   appended
	}
	for c := range 256 {
		raw := []byte{'a', byte(c)}
		v := texts{"a" + string(rune(c)), marshalled(raw), appended(raw)}
		want, err := json.Marshal(v)
		require.NoError(t, err)
		got, err := backend.JSON(v)
		require.NoError(t, err)
		require.Equal(t, string(want), string(got))
	}
}
