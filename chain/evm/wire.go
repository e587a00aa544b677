package evm

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/jsonrpc"
)

// This file decodes replies. It reads only what the exported types hold, so the
// extra fields and transaction types of L2s and side chains do no harm, and it
// insists on whatever a state could depend on, so that a missing field is never
// taken for a zero.

// A quantity is a number, written as hexadecimal after "0x".
type quantity uint64

func (q quantity) MarshalText() ([]byte, error) {
	return strconv.AppendUint([]byte("0x"), uint64(q), 16), nil
}

func (q *quantity) UnmarshalText(text []byte) error {
	d := digits(text)
	n, err := strconv.ParseUint(string(d), 16, 64)
	if err != nil || len(d) == len(text) { // without "0x" it could be decimal
		return fmt.Errorf("%.80q is not a hexadecimal number of up to 64 bits", text)
	}
	*q = quantity(n)
	return nil
}

// An amount is a quantity of up to 256 bits. It is nil if absent.
type amount struct{ n *big.Int }

func (a *amount) UnmarshalText(text []byte) error {
	if d := digits(text); len(d) < len(text) && len(d) > 0 && len(d) <= 2*len(Word{}) && d[0] != '-' && d[0] != '+' {
		var ok bool
		if a.n, ok = new(big.Int).SetString(string(d), 16); ok {
			return nil
		}
	}
	return fmt.Errorf("%.80q is not a hexadecimal number of up to 256 bits", text)
}

func (a amount) orZero() *big.Int {
	if a.n == nil {
		return new(big.Int)
	}
	return a.n
}

// A wireHeader is a block without its transactions.
type wireHeader struct {
	Number   *quantity `json:"number"`
	Hash     Hash      `json:"hash"`
	Parent   *Hash     `json:"parentHash"`
	Time     *quantity `json:"timestamp"`
	Miner    Address   `json:"miner"`
	GasUsed  quantity  `json:"gasUsed"`
	GasLimit quantity  `json:"gasLimit"`
	BaseFee  amount    `json:"baseFeePerGas"`
	Bloom    bloom     `json:"logsBloom"`
	Txs      txHashes  `json:"transactions"`
}

// txHashes are those of a block's transactions, and nil if the header lists none
// or has something else in their place.
type txHashes []Hash

func (t *txHashes) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if *t = nil; dec.PeekKind() != '[' {
		return dec.SkipValue()
	}
	if _, err := dec.ReadToken(); err != nil {
		return err
	}
	hashes, whole := txHashes{}, true
	for dec.PeekKind() != ']' {
		var hash Hash
		if dec.PeekKind() != '"' {
			if err := dec.SkipValue(); err != nil {
				return err
			}
			whole = false
		} else if err := readText(dec, &hash); err != nil {
			return err
		} else {
			hashes = append(hashes, hash)
		}
	}
	if whole {
		*t = hashes
	}
	_, err := dec.ReadToken()
	return err
}

func (w *wireHeader) header() (Header, error) {
	if w.Number == nil || w.Hash == (Hash{}) || w.Parent == nil || w.Time == nil {
		return Header{}, errors.New("a block lacks its number, hash, parentHash or timestamp")
	}
	return Header{
		Number: uint64(*w.Number), Hash: w.Hash, Parent: *w.Parent, Time: uint64(*w.Time),
		Miner: w.Miner, GasUsed: uint64(w.GasUsed), GasLimit: uint64(w.GasLimit), BaseFee: w.BaseFee.n,
	}, nil
}

// A wireBlock is a block with its transactions, which take the place of their hashes.
type wireBlock struct {
	wireHeader
	Transactions []wireTx `json:"transactions"`
}

// A wireBody is the transactions of a block.
type wireBody struct {
	Hash         Hash     `json:"hash"`
	Transactions []wireTx `json:"transactions"`
}

type wireTx struct {
	Hash     Hash     `json:"hash"`
	Index    quantity `json:"transactionIndex"`
	Type     quantity `json:"type"`
	From     *Address `json:"from"`
	To       *Address `json:"to"`
	Nonce    amount   `json:"nonce"`
	Value    amount   `json:"value"`
	GasPrice amount   `json:"gasPrice"`
	Gas      quantity `json:"gas"`
	Input    Data     `json:"input"`
}

// transactions returns those of the block with the given hash.
func (w *wireBody) transactions(block Hash) ([]Transaction, error) {
	if w.Hash != block || w.Transactions == nil {
		return nil, fmt.Errorf("the reply for block %s does not hold its transactions", block)
	}
	txs := make([]Transaction, len(w.Transactions))
	for i, t := range w.Transactions {
		if t.Hash == (Hash{}) || t.From == nil {
			return nil, fmt.Errorf("a transaction of block %s lacks its hash or sender", block)
		}
		txs[i] = Transaction{
			Hash: t.Hash, Index: uint64(t.Index), Type: uint64(t.Type), From: *t.From, To: t.To, Gas: uint64(t.Gas),
			Nonce: t.Nonce.orZero(), Value: t.Value.orZero(), GasPrice: t.GasPrice.orZero(), Input: t.Input,
		}
	}
	return txs, nil
}

type wireReceipt struct {
	Block    Hash      `json:"blockHash"`
	Tx       Hash      `json:"transactionHash"`
	Status   *quantity `json:"status"`
	GasUsed  *quantity `json:"gasUsed"`
	GasPrice amount    `json:"effectiveGasPrice"`
	Contract *Address  `json:"contractAddress"`
	Logs     []wireLog `json:"logs"`
	Bloom    bloom     `json:"logsBloom"`
}

// stripped reports whether the receipt has lost the logs that its own bloom shows.
func (w wireReceipt) stripped() bool { return len(w.Logs) == 0 && !w.Bloom.blank() }

// receipt returns w if it is of the block with the given header.
func (w *wireReceipt) receipt(h *Header) (*Receipt, error) {
	if w.Block != h.Hash || w.GasUsed == nil {
		return nil, fmt.Errorf("the receipt of transaction %s is incomplete or not of block %s", w.Tx, h.Hash)
	}
	logs, err := logsOf(h, w.Logs, Filter{}.matches)
	return &Receipt{
		Failed: w.Status != nil && *w.Status == 0, GasUsed: uint64(*w.GasUsed),
		GasPrice: w.GasPrice.n, Contract: w.Contract, Logs: logs,
	}, err
}

// maxLogBytes is how much of one reply is decoded into logs, give or take a
// block. Spans are sized by the blocks before them, so one that reaches from a
// quiet stretch into a busy one can hold far more than any budget.
const maxLogBytes = 32 << 20

// maxLogs bounds the memory for one block. So many logs would burn 200 million gas.
const maxLogs = 1 << 19

// A logList is the answer to eth_getLogs.
type logList struct {
	logs []wireLog
	// overflow says that the list was given up because of maxLogBytes.
	overflow bool
}

var errOverflow = fmt.Errorf("%w: the reply has over %d MiB of logs", chain.ErrTooLarge, maxLogBytes>>20)

func (l *logList) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if l.overflow = dec.InputOffset() > maxLogBytes; l.overflow {
		return dec.SkipValue() // the answers before it in the batch stand
	}
	if err := open(dec, '['); err != nil {
		return err
	}
	for i := 0; dec.PeekKind() != ']'; i++ {
		if i == cap(l.logs) { // append grows a long list by only a quarter, and so copies it five times over
			l.logs = slices.Grow(l.logs, i)
		}
		l.logs = append(l.logs, wireLog{})
		if err := l.logs[i].UnmarshalJSONFrom(dec); err != nil {
			return err
		}
		if l.overflow = i == maxLogs || dec.InputOffset() > maxLogBytes && l.logs[i].number != l.logs[0].number; l.overflow {
			return errOverflow
		}
	}
	_, err := dec.ReadToken()
	return err
}

// logsIn returns the answer to a call whose result is a [logList].
func logsIn(call *jsonrpc.Call) ([]wireLog, error) {
	list := call.Result.(*logList)
	if list.overflow {
		return nil, errOverflow
	}
	if errors.Is(call.Err, jsonrpc.ErrNull) {
		return nil, nil // some nodes write an empty list so, and it is checked like one
	}
	return list.logs, call.Err
}

// A wireLog is a log and the block that it claims to be of.
type wireLog struct {
	Log
	number  uint64
	block   Hash
	removed bool
}

// The fields that a log must have. A system log may have no transaction.
const (
	hasAddress = 1 << iota
	hasTopics
	hasData
	hasIndex
	hasNumber
	hasBlock
	hasAll = 1<<iota - 1
)

// UnmarshalJSONFrom is written out because a bulk sync decodes little else.
func (l *wireLog) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if err := open(dec, '{'); err != nil {
		return err
	}
	*l = wireLog{}
	has := 0
	for dec.PeekKind() != '}' {
		name, err := dec.ReadValue()
		if err != nil {
			return err
		}
		found, err := l.readField(dec, name)
		if err != nil {
			return err
		}
		has |= found
	}
	if has != hasAll {
		return errors.New("a log lacks its address, topics, data, logIndex, blockNumber or blockHash")
	}
	_, err := dec.ReadToken()
	return err
}

func (l *wireLog) readField(dec *jsontext.Decoder, name []byte) (has int, err error) {
	switch string(name) {
	case `"address"`:
		return hasAddress, readText(dec, &l.Address)
	case `"topics"`:
		return hasTopics, l.readTopics(dec)
	case `"data"`:
		return hasData, readText(dec, &l.Data)
	case `"logIndex"`:
		return hasIndex, readText(dec, (*quantity)(&l.Index))
	case `"blockNumber"`:
		return hasNumber, readText(dec, (*quantity)(&l.number))
	case `"blockHash"`:
		return hasBlock, readText(dec, &l.block)
	case `"transactionHash"`:
		return 0, readOptional(dec, &l.TxHash)
	case `"transactionIndex"`:
		return 0, readOptional(dec, (*quantity)(&l.TxIndex))
	case `"removed"`:
		kind := dec.PeekKind()
		l.removed = kind != 'f' && kind != 'n'
	}
	return 0, dec.SkipValue()
}

func (l *wireLog) readTopics(dec *jsontext.Decoder) error {
	if err := open(dec, '['); err != nil {
		return err
	}
	l.Topics = make([]Word, 0, maxTopics)
	for i := 0; dec.PeekKind() != ']'; i++ {
		if i == math.MaxUint8 {
			return errors.New("a log has hundreds of topics")
		}
		l.Topics = append(l.Topics, Word{})
		if err := readText(dec, &l.Topics[i]); err != nil {
			return err
		}
	}
	_, err := dec.ReadToken()
	return err
}

func open(dec *jsontext.Decoder, kind jsontext.Kind) error {
	token, err := dec.ReadToken()
	if err == nil && token.Kind() != kind {
		return fmt.Errorf("logs have %s in place of %s", token.Kind(), kind)
	}
	return err
}

// readText reads a string of hexadecimal, which has no need of escapes.
func readText(dec *jsontext.Decoder, into encoding.TextUnmarshaler) error {
	raw, err := dec.ReadValue()
	if err != nil {
		return err
	}
	if raw.Kind() != '"' {
		return fmt.Errorf("a log has %s in place of a string", raw.Kind())
	}
	return into.UnmarshalText(raw[1 : len(raw)-1])
}

func readOptional(dec *jsontext.Decoder, into encoding.TextUnmarshaler) error {
	if dec.PeekKind() == 'n' {
		return dec.SkipValue()
	}
	return readText(dec, into)
}
