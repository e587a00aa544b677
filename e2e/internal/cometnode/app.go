package cometnode

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	abci "github.com/cometbft/cometbft/abci/types"
)

// App is an application whose transactions say what their results are. One is
// words with spaces between them: each KEY=VALUE becomes an indexed attribute of
// an event "transfer", and the word "fail" makes it fail. Each block has an event
// "block" with the attribute "txs". A query returns the app hash at its height.
type App struct {
	abci.BaseApplication
	// Retain, if not zero, is how many blocks the node keeps.
	Retain int64
	// Delay is how long executing a block takes, and committing it too.
	Delay time.Duration

	file    string
	mu      sync.Mutex
	records []byte // the height and the app hash of each committed block
	pending []byte
}

const recordSize = 8 + sha256.Size

// NewApp returns the application as it last committed in home.
func NewApp(home string) *App {
	file := filepath.Join(home, "app")
	records, _ := os.ReadFile(file) // a new home has none
	return &App{file: file, records: records}
}

// back returns the block that was committed n before the last, or zeros.
func (a *App) back(n int64) (height int64, hash []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	at := int64(len(a.records)) - (n+1)*recordSize
	if n < 0 || at < 0 {
		return 0, nil
	}
	return int64(binary.BigEndian.Uint64(a.records[at:])), a.records[at+8 : at+recordSize]
}

// Info implements [abci.Application].
func (a *App) Info(context.Context, *abci.RequestInfo) (*abci.ResponseInfo, error) {
	height, hash := a.back(0)
	return &abci.ResponseInfo{AppVersion: 1, LastBlockHeight: height, LastBlockAppHash: hash}, nil
}

// Query implements [abci.Application].
func (a *App) Query(_ context.Context, req *abci.RequestQuery) (*abci.ResponseQuery, error) {
	for {
		last, _ := a.back(0)
		switch height, hash := a.back(last - req.Height); height {
		case 0:
			return &abci.ResponseQuery{Code: 26, Log: "invalid height"}, nil
		case req.Height: // or else a commit came in between
			return &abci.ResponseQuery{Height: height, Value: hash}, nil
		}
	}
}

// FinalizeBlock implements [abci.Application].
func (a *App) FinalizeBlock(_ context.Context, req *abci.RequestFinalizeBlock) (*abci.ResponseFinalizeBlock, error) {
	time.Sleep(a.Delay)
	_, previous := a.back(0)
	hash := sha256.Sum256(fmt.Appendf(nil, "%x %x", previous, req.Hash))
	a.pending = append(binary.BigEndian.AppendUint64(nil, uint64(req.Height)), hash[:]...)
	resp := &abci.ResponseFinalizeBlock{AppHash: hash[:], Events: []abci.Event{
		{Type: "block", Attributes: []abci.EventAttribute{{Key: "txs", Value: strconv.Itoa(len(req.Txs)), Index: true}}},
	}}
	for _, tx := range req.Txs {
		resp.TxResults = append(resp.TxResults, Execute(tx))
	}
	return resp, nil
}

// Commit implements [abci.Application].
func (a *App) Commit(context.Context, *abci.RequestCommit) (*abci.ResponseCommit, error) {
	time.Sleep(a.Delay)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.records = append(a.records, a.pending...)
	resp := new(abci.ResponseCommit)
	if a.Retain > 0 {
		resp.RetainHeight = max(0, int64(binary.BigEndian.Uint64(a.pending))-a.Retain+1)
	}
	return resp, os.WriteFile(a.file, a.records, 0o600)
}

// Execute returns the result that [App] gives a transaction.
func Execute(tx []byte) *abci.ExecTxResult {
	result := &abci.ExecTxResult{GasWanted: 200_000, GasUsed: int64(len(tx)) * 300, Events: []abci.Event{{Type: "transfer"}}}
	event := &result.Events[0]
	for word := range strings.FieldsSeq(string(tx)) {
		if key, value, ok := strings.Cut(word, "="); ok {
			event.Attributes = append(event.Attributes, abci.EventAttribute{Key: key, Value: value, Index: true})
		} else if word == "fail" {
			result.Code, result.Codespace, result.Log = 5, "bank", "insufficient funds"
		}
	}
	return result
}

// Address returns one of the 20,000 that [Transfers] uses.
func Address(r *rand.Rand) string {
	return fmt.Sprintf("cosmos1%.19x", sha256.Sum256([]byte(strconv.Itoa(r.IntN(20_000)))))
}

// Transfers returns n transactions of 250 bytes, each with five attributes. One
// in 20 fails.
func Transfers(r *rand.Rand, n int) [][]byte {
	const size, letters = 250, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
	txs := make([][]byte, n)
	for i := range txs {
		tx := fmt.Appendf(nil, "sender=%s recipient=%s amount=%duatom action=send sequence=%d ",
			Address(r), Address(r), r.IntN(1_000_000), r.IntN(1000))
		if r.IntN(20) == 0 {
			tx = append(tx, "fail "...)
		}
		for len(tx) < size { // stands for the signature
			tx = append(tx, letters[r.IntN(len(letters))])
		}
		txs[i] = tx
	}
	return txs
}
