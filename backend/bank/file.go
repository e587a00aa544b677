package bank

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A document is what the backend needs of a genesis file, in CometBFT's format or
// the SDK's. The decoder skips all the rest without keeping it.
type document struct {
	ChainID       string         `json:"chain_id"`
	InitialHeight jsontext.Value `json:"initial_height"` // a number or a string
	State         struct {
		Bank struct {
			Balances balanceStream `json:"balances"`
			Supply   []fileCoin    `json:"supply"`
		} `json:"bank"`
		Staking stakingState `json:"staking"`
		Genutil struct {
			Txs []genesisTx `json:"gen_txs"`
		} `json:"genutil"`
	} `json:"app_state"`
}

type fileCoin struct {
	Denom  string `json:"denom"`
	Amount string `json:"amount"`
}

func (c fileCoin) parse() (Coin, error) { return parseCoin(c.Amount, c.Denom) }

// The SDK also takes genTxs for gen_txs. Looking for repeated names would keep
// all the names of an object in memory, however large it is.
var jsonOptions = json.JoinOptions(json.MatchCaseInsensitiveNames(true), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// A balanceStream hands on the balances of a file one by one, as they are decoded.
type balanceStream struct {
	visit func(Balance) error
	found bool
	err   error // from visit, without the decoder's words around it
}

// UnmarshalJSONFrom implements [json.UnmarshalerFrom].
func (s *balanceStream) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if s.found {
		return errors.New("it is there twice")
	}
	s.found = true
	if start, err := dec.ReadToken(); err != nil || start.Kind() != '[' {
		return cmp.Or(err, errors.New("it is not a list"))
	}
	for dec.PeekKind() != ']' {
		var entry struct {
			Address string     `json:"address"`
			Coins   []fileCoin `json:"coins"`
		}
		if err := json.UnmarshalDecode(dec, &entry); err != nil {
			return err
		}
		if s.err = s.account(entry.Address, entry.Coins); s.err != nil {
			return s.err
		}
	}
	_, err := dec.ReadToken()
	return err
}

func (s *balanceStream) account(address string, coins []fileCoin) error {
	if address == "" {
		return errors.New("a balance has no address")
	}
	address = strings.ToLower(address)
	for _, c := range coins {
		coin, err := c.parse()
		if err != nil {
			return fmt.Errorf("the balance of %.100q: %w", address, err)
		}
		if err := s.visit(Balance{Account{address, coin.Denom}, coin.Amount}); err != nil {
			return err
		}
	}
	return nil
}

// readFile decodes a genesis file, or a saved reply of a node's genesis route.
func readFile(ctx context.Context, path string, visit func(Balance) error) (*document, error) {
	// Opening a pipe would wait for a writer, and it could be read only once.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err) // the caller names the path
	}
	defer f.Close()
	text := bufio.NewReaderSize(contextReader{ctx, f}, 1<<18)
	const byteOrderMark = "\ufeff"
	if start, _ := text.Peek(len(byteOrderMark)); string(start) == byteOrderMark {
		_, _ = text.Discard(len(start)) // it is in the buffer
	}

	var file struct {
		document
		Result struct {
			Genesis *document `json:"genesis"`
		} `json:"result"`
	}
	file.Result.Genesis = &file.document
	balances := &file.State.Bank.Balances
	balances.visit = visit
	err = json.UnmarshalRead(text, &file, jsonOptions)
	switch {
	case ctx.Err() != nil || balances.err != nil:
		return nil, cmp.Or(ctx.Err(), balances.err)
	case errors.As(err, new(*jsontext.SyntacticError)):
		return nil, fmt.Errorf("it is not JSON, or not whole (unpack a compressed file first): %w", err)
	case err != nil:
		return nil, err
	case !balances.found:
		return nil, errors.New("it has no app_state.bank.balances, as that of a Cosmos SDK chain has")
	case file.ChainID == "":
		return nil, errors.New("it has no chain_id")
	}
	return &file.document, nil
}

type contextReader struct {
	ctx context.Context
	io.Reader
}

func (r contextReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}
