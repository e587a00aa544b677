package events_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/events"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/laws"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/memory"
)

var contract = evm.Address{0xc0}

func newBackend(t testing.TB, c events.Config) *events.Backend {
	c.Contracts = []evm.Address{contract}
	b, err := events.New(c)
	require.NoError(t, err)
	return b
}

func logOf(topics []evm.Word, data ...evm.Word) evm.Log {
	log := evm.Log{Address: contract, Topics: topics, TxHash: evm.Hash{0x77}, Index: 9}
	for _, word := range data {
		log.Data = append(log.Data, word[:]...)
	}
	return log
}

func number(n byte) evm.Word { return evm.Word{31: n} }

// index applies one block, and returns each table's rows as dump writes them.
func index(t *testing.T, b *events.Backend, logs ...evm.Log) map[string][]string {
	r, err := follower.Open(t.Context(), memory.New(), b, follower.Config{})
	require.NoError(t, err)
	block := chain.Block[evm.Block]{Slot: 5, Hash: "a", Body: evm.Block{Header: evm.Header{Time: 1000}, Logs: logs}}
	require.NoError(t, r.Apply(chain.Forward(block, "", 0)))
	tables := map[string][]string{}
	require.NoError(t, r.View(func(v *backend.View) error {
		for _, table := range b.Schema().Tables {
			for key, value := range table.RawRows(v, store.Range{}) {
				row, err := table.Row(key, value)
				require.NoError(t, err)
				tables[table.Name()] = append(tables[table.Name()], fmt.Sprintf("%s %s", row.Key, row.Value))
			}
		}
		return nil
	}))
	return tables
}

// row returns the row of a log from logOf.
func row(index int, args string) string {
	return fmt.Sprintf(`{"block":5,"index":%d} {%s,"contract":"%s","tx_hash":"%s","log_index":9,"block_time":1000}`, index, args, contract, evm.Hash{0x77})
}

func skipped(event string, count int) string {
	return fmt.Sprintf(`{"contract":"%s","event":"%s"} %d`, contract, event, count)
}

const noted = "event Noted(string indexed name, uint _amount, (bytes2 tag, string text) note)"

var notedLog = logOf([]evm.Word{evm.Topic(noted), {0xab}}, number(7), number(64), evm.Word{1, 2}, number(64), number(2), evm.Word{'h', 'i'})

func TestRowsHaveTheArgumentsByName(t *testing.T) {
	b := newBackend(t, events.Config{Events: []string{noted, "event Tick(int24)"}})
	tick := []evm.Word{evm.Topic("Tick(int24)")}
	assert.Equal(t, map[string][]string{
		"Noted":    {row(1, `"name":"`+evm.Word{0xab}.String()+`","_amount":"7","note":{"tag":"0x0102","text":"hi"}`)},
		"Tick":     {row(0, `"arg0":3`)},
		"_skipped": {skipped("Tick", 2)},
	}, index(t, b, logOf(tick, number(3)), notedLog, logOf(tick), logOf(tick, evm.Word{1})))
	assert.ElementsMatch(t, []evm.Word{tick[0], evm.Topic(noted)}, b.Filter().Topics[0])
}

func TestAnArgumentKeepsANameThatEveryRowHas(t *testing.T) {
	b := newBackend(t, events.Config{Events: []string{"E(bool contract, bool _contract)"}})
	rows := index(t, b, logOf([]evm.Word{evm.Topic("E(bool,bool)")}, number(1), number(0)))
	assert.Contains(t, rows["E"][0], `{"contract":true,"_contract":false,"__contract":"`+contract.String())
}

func TestEachOverloadHasATable(t *testing.T) {
	long := strings.Repeat("L", 70)
	signatures := []string{"Sent(uint8 a, uint8 b)", "Sent(uint8 indexed id)", "Sent(uint8 amount)", "sent()", "_skipped()", "A$B()", long + "1()", long + "2()"}
	b := newBackend(t, events.Config{Events: signatures})
	var names []string
	for _, table := range b.Schema().Tables {
		names = append(names, table.Name())
	}
	assert.Equal(t, []string{"_skipped", "A_B", long[:64], long[:62] + "_2", "Sent", "Sent_2", "Sent_3", "_skipped_2", "sent_4"}, names)

	topic := evm.Topic("Sent(uint8)")
	assert.Equal(t, map[string][]string{"Sent": {row(0, `"amount":1`)}, "Sent_2": {row(1, `"id":2`)}},
		index(t, b, logOf([]evm.Word{topic}, number(1)), logOf([]evm.Word{topic, number(2)})))

	slices.Reverse(signatures)
	assert.Equal(t, b.Schema().Settings, newBackend(t, events.Config{Events: append(signatures, "event sent()")}).Schema().Settings)
}

func TestAnAnonymousEventTakesNoOtherEventsLogs(t *testing.T) {
	wanted, other := evm.Topic("Wanted()"), evm.Topic("Other()")
	b := newBackend(t, events.Config{Events: []string{"event Note(bytes32 indexed id) anonymous", "Wanted()"}, Others: []evm.Word{other, wanted}})
	stored, err := events.ParseSettings(b.Schema().Settings)
	require.NoError(t, err)
	again := newBackend(t, stored)
	assert.Equal(t, b.Schema().Settings, again.Schema().Settings)
	assert.Equal(t, evm.Filter{Addresses: []evm.Address{contract}}, again.Filter())

	rows := index(t, again, logOf([]evm.Word{other}), logOf([]evm.Word{wanted}), logOf([]evm.Word{number(1)}), logOf(nil))
	assert.Equal(t, []string{row(2, `"id":"`+number(1).String()+`"`)}, rows["Note"])
	assert.Len(t, rows["Wanted"], 1)
	assert.Equal(t, []string{skipped("", 1)}, rows["_skipped"])
}

func TestATableDescribesItsFields(t *testing.T) {
	var fields []string
	for _, f := range newBackend(t, events.Config{Events: []string{noted}}).Schema().Tables[1].Describe().Value.Fields {
		fields = append(fields, f.Name+" "+string(f.Type.Kind))
	}
	assert.Equal(t, []string{"name text", "_amount bigint", "note object", "contract text", "tx_hash text", "log_index uint", "block_time uint"}, fields)
}

// Databases hold these, so they must not change.
func TestStoredForm(t *testing.T) {
	schema := newBackend(t, events.Config{Events: []string{noted}, Others: []evm.Word{{1}}}).Schema()
	assert.JSONEq(t, `{"contracts":["`+contract.String()+`"],"events":["event Noted(string indexed name, uint256 _amount, (bytes2 tag, string text) note)"]}`, schema.Settings)
	key, value := schema.Tables[1].Codecs()
	assert.Equal(t, "(Block uint64, Index uint32)", key)
	assert.Equal(t, "custom abi (bytes32,uint256,(bytes2,string),address,bytes32,uint64,uint64)", value)
}

func TestLaws(t *testing.T) {
	b := newBackend(t, events.Config{Events: []string{noted, "event Note(uint8 n) anonymous"}})
	logs := rapid.SampledFrom([]evm.Log{notedLog, logOf(notedLog.Topics), logOf(nil, number(1)), logOf(nil)})
	laws.Check(t, laws.For(b, func(t *rapid.T) evm.Block { return evm.Block{Logs: rapid.SliceOfN(logs, 0, 3).Draw(t, "logs")} }))
}

// BenchmarkRestore stages 100,000 transfers, as the benchmark of package erc20 does.
func BenchmarkRestore(b *testing.B) {
	const transfer = "event Transfer(address indexed from, address indexed to, uint256 value)"
	logs := slices.Repeat([]evm.Log{logOf([]evm.Word{evm.Topic(transfer), number(1), number(2)}, number(3))}, 100)
	var blocks []chain.Event[evm.Block]
	for parent := chain.Hash(""); len(blocks) < 1000; parent = blocks[len(blocks)-1].Hash {
		block := chain.Block[evm.Block]{Slot: uint64(len(blocks)), Hash: chain.Hash(fmt.Sprint(len(blocks))), Body: evm.Block{Logs: logs}}
		blocks = append(blocks, chain.Forward(block, parent, follower.DefaultWindow))
	}
	b.ReportAllocs()
	for b.Loop() {
		r, err := follower.Open(b.Context(), memory.New(), newBackend(b, events.Config{Events: []string{transfer}}), follower.Config{})
		require.NoError(b, err)
		require.NoError(b, r.Stage(blocks...))
	}
}
