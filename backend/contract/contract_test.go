package contract_test

import (
	"errors"
	"fmt"
	"maps"
	"math/big"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/contract"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/abi"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/memory"
)

var (
	created = abi.NewEvent[evm.Address]("event Created(address child)")
	pinged  = abi.NewEvent[uint8]("event Pinged(uint8 n)")
	noted   = abi.NewEvent[bool]("event Noted(bool indexed flag) anonymous")
	poke    = abi.NewFunction[uint8, struct{}]("function poke(uint8 n)")
	stamp   = abi.NewCall[evm.Word]("function stamp() returns (bytes32)")

	root, stranger = evm.Address{0xf0}, evm.Address{0xee}
	factory        = contract.At(root)
	kids           = contract.CreatedBy(factory, created, itself)
	grandkids      = contract.CreatedBy(kids, created, itself)

	rows = backend.NewTable("rows", backend.Ordered[contract.ID](), backend.String)
)

func itself(a evm.Address) evm.Address { return a }

func kid(n int) evm.Address { return evm.Address{1, byte(n >> 16), byte(n >> 8), byte(n)} }

func emit[T any](from evm.Address, event *abi.Event[T], args T) evm.Log {
	log, _ := event.Encode(args)
	log.Address = from
	return log
}

func indexer(handlers ...contract.AnyHandler) *contract.Backend {
	return contract.Indexer(backend.Schema{Name: "test", Tables: backend.Tables(rows)}, handlers...)
}

// record returns a handler that adds to its event's row.
func record[T any](label string) func(*backend.Tx, contract.Event[T]) error {
	return func(tx *backend.Tx, e contract.Event[T]) error {
		rows.Update(tx, e.ID, func(row string) string { return row + fmt.Sprint(label, e.Args) })
		return nil
	}
}

func view[T any](t *testing.T, db store.Store, x *contract.Backend, read func(*backend.View) T) (result T) {
	reader, err := follower.NewReader(db, x)
	require.NoError(t, err)
	require.NoError(t, reader.View(func(v *backend.View) error {
		result = read(v)
		return nil
	}))
	return result
}

func rowsOf(t *testing.T, db store.Store, x *contract.Backend) []string {
	return view(t, db, x, func(v *backend.View) (all []string) {
		for _, row := range rows.Scan(v).All() {
			all = append(all, row)
		}
		return all
	})
}

// apply gives a new database one block at slot 5.
func apply(t *testing.T, x *contract.Backend, body contract.Block) (store.Store, error) {
	db := memory.New()
	runner, err := follower.Open(t.Context(), db, x, follower.Config{})
	require.NoError(t, err)
	return db, runner.Apply(chain.Forward(chain.Block[contract.Block]{Slot: 5, Hash: "five", Body: body}, "", 0))
}

func blockOf(logs ...evm.Log) (b contract.Block) {
	for _, log := range logs {
		b.AddLog(stranger, log)
	}
	return b
}

func TestHandlersRunInTheOrderOfExecution(t *testing.T) {
	x := indexer(
		contract.On(kids, pinged, record[uint8]("kid")), contract.On(factory, noted, record[bool]("note:")),
		contract.On(factory, pinged, record[uint8]("a")), contract.On(contract.Any(), pinged, record[uint8]("b")),
		contract.On(factory.From(5), pinged, record[uint8]("c")), contract.On(factory.From(6), pinged, record[uint8]("late")),
		contract.OnCall(factory, poke, record[uint8]("poke")),
		contract.OnTransfer(kids, func(tx *backend.Tx, e contract.Event[contract.Transfer]) error {
			rows.Put(tx, e.ID, "paid"+e.Args.Value.String())
			return nil
		}))
	assert.False(t, x.Schema().Sparse)

	body := blockOf(emit(kid(1), pinged, 1), emit(root, created, kid(1)), emit(stranger, created, kid(2)), emit(root, noted, true))
	input, _ := poke.With(7).Input()
	body.AddCall(kid(1), root, big.NewInt(9), input)
	body.AddCall(kid(1), root, big.NewInt(9), input)
	body.Traces[1].Failed = true
	body.AddLog(stranger, emit(root, pinged, 2))
	body.AddLog(stranger, emit(kid(2), pinged, 3))
	db, err := apply(t, x, body)
	require.NoError(t, err)
	assert.Equal(t, []string{"kid1b1", "note:true", "paid9", "a2b2c2", "b3"}, rowsOf(t, db, x))
}

func TestALogThatDoesNotFitIsSkippedAndCounted(t *testing.T) {
	x := indexer(contract.On(kids, pinged, record[uint8]("")))
	short, huge := emit(root, created, kid(2)), emit(kid(1), pinged, 1)
	short.Data, huge.Data[0] = short.Data[:31], 1
	foreign := huge
	foreign.Address = stranger
	db, err := apply(t, x, blockOf(emit(root, created, kid(1)), short, huge, huge, foreign, evm.Log{Address: root}, emit(kid(1), pinged, 4)))
	require.NoError(t, err)
	assert.Equal(t, []string{"4"}, rowsOf(t, db, x))
	assert.Equal(t, map[string]uint64{"Created": 1, "Pinged": 2},
		view(t, db, x, func(v *backend.View) map[string]uint64 { return maps.Collect(contract.Skipped.Scan(v).All()) }))
}

func TestAHandlersFailureIsTheBackends(t *testing.T) {
	broken := contract.CreatedBy(factory, pinged, func(uint8) evm.Address { panic("no child") })
	on := func(fail func(contract.Event[uint8]) error) contract.AnyHandler {
		return contract.On(factory, pinged, func(tx *backend.Tx, e contract.Event[uint8]) error {
			rows.Put(tx, e.ID, "written")
			return fail(e)
		})
	}
	for want, handler := range map[string]contract.AnyHandler{
		`Pinged of 0xf0.* in transaction 0x.*: no good`: on(func(contract.Event[uint8]) error { return chain.Retry(errors.New("no good"), 0) }),
		`panicked at contract_test.go:\d+.*: oh`:        on(func(contract.Event[uint8]) error { panic("oh") }),
		`add WithSender`:                                on(func(e contract.Event[uint8]) error { e.Sender(); return nil }),
		`panicked at contract_test.go:\d+.*: no child`:  contract.On(broken, pinged, record[uint8]("")),
	} {
		w, db, x := newWorld(t), memory.New(), indexer(handler)
		w.grow(emit(root, pinged, 1))
		err := w.follow(db, x, w.serve())
		require.ErrorAs(t, err, new(*follower.BackendError))
		assert.Regexp(t, want, err.Error())
		assert.Empty(t, rowsOf(t, db, x))
	}
}

func TestSendersComeWithTheHeader(t *testing.T) {
	x := indexer(contract.On(factory, pinged, func(tx *backend.Tx, e contract.Event[uint8]) error {
		rows.Put(tx, e.ID, fmt.Sprint(e.Sender(), e.TxHash, e.Block.Time, e.Block.Hash))
		return nil
	}).WithSender())
	w, db := newWorld(t), memory.New()
	for range 30 {
		w.skip(9)
		w.grow(emit(stranger, pinged, 1), emit(root, pinged, 2))
	}
	require.NoError(t, w.follow(db, x, w.serve()))
	w.requireCanonical(db, x)
	assert.Len(t, rowsOf(t, db, x), 30)
	assert.Zero(t, w.asked["eth_getBlockByHash"])
}

func TestEachContractIsFetchedFromItsOwnStart(t *testing.T) {
	x := indexer(contract.On(factory.From(100), pinged, record[uint8]("")), contract.On(contract.At(stranger).From(400), pinged, record[uint8]("")))
	w, db := newWorld(t), memory.New()
	for range 410 {
		w.grow(emit(stranger, pinged, 1), emit(root, pinged, 2))
	}
	require.NoError(t, w.follow(db, x, w.serve(func(q question) any {
		if q.Method == "eth_getLogs" && param[logQuery](q, 0).BlockHash == nil {
			query := param[logQuery](q, 0)
			assert.GreaterOrEqual(t, number(query.ToBlock), map[evm.Address]uint64{root: 100, stranger: 400}[query.Address[0]])
		}
		return nil
	})))
	assert.Len(t, rowsOf(t, db, x), 311+11)

	moved := indexer(contract.On(factory.From(100), pinged, record[uint8]("")), contract.On(contract.At(stranger).From(300), pinged, record[uint8]("")))
	assert.ErrorContains(t, w.follow(db, moved, w.serve()), "adds from_2 300")
}

func TestADatabaseRefusesOtherHandlersForTheSameLogs(t *testing.T) {
	onPing, paid := contract.On(factory, pinged, record[uint8]("")), record[contract.Transfer]("")
	w, db, x := newWorld(t), memory.New(), indexer(onPing, contract.OnTransfer(contract.At(stranger), paid))
	url := w.serve()
	require.NoError(t, w.follow(db, x, url))
	require.NoError(t, w.follow(db, x, url))

	indexed := contract.On(factory, abi.NewEvent[uint8]("Pinged(uint8 indexed n)"), record[uint8](""))
	for want, other := range map[string]*contract.Backend{
		"adds handles_1 Pinged.":   indexer(indexed, contract.OnTransfer(contract.At(stranger), paid)),
		"adds traced_2 0x01":       indexer(onPing, contract.OnTransfer(contract.At(stranger, kid(0)), paid)),
		"adds traced_2 from.9":     indexer(onPing, contract.OnTransfer(contract.At(stranger).From(9), paid)),
		"removes handles_2 transf": indexer(onPing, contract.OnCall(contract.At(stranger), poke, record[uint8](""))),
	} {
		assert.ErrorContains(t, w.follow(db, other, url), want)
	}
}
