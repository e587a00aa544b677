package bank

import (
	"errors"
	"fmt"
	"math/big"
	"strings"

	"github.com/chainfollow/chainfollow/chain/cometbft"
)

// maxDigits is the length of 2^256, above which the SDK has no amounts.
const maxDigits = 78

// A tally reads a block's events.
//
// Every change that the bank module makes to a balance has a coin_spent or a
// coin_received. A transfer only repeats such a pair, and a delegation has none.
// A coinbase or a burn comes with the coin_received or coin_spent of the module
// that mints or burns, so those two only serve as a check.
type tally struct {
	changes
	minted      sums[string] // less what was burned
	transferred bool
}

// readEvents returns what a block changes. Failed transactions count like any
// other: they have only the events of what was kept, such as the fee.
func readEvents(b cometbft.Block) (*changes, error) {
	var t tally
	if err := t.read(b.Events); err != nil {
		return nil, err
	}
	for i, tx := range b.Txs {
		if err := t.read(tx.Result.Events); err != nil {
			return nil, fmt.Errorf("transaction %d: %w", i, err)
		}
	}
	if t.transferred && len(t.balances.keys) == 0 {
		return nil, errors.New("the block has transfers without coin_spent and coin_received events, as before Cosmos SDK 0.43")
	}
	for _, denom := range t.minted.keys {
		t.supply.of(denom)
	}
	for i, denom := range t.supply.keys {
		if net, minted := t.supply.amounts[i], t.minted.of(denom); net.Cmp(minted) != 0 {
			return nil, fmt.Errorf("the events change the balances of %q by %s in all, and its supply by %s", denom, net, minted)
		}
	}
	return &t.changes, nil
}

func (t *tally) read(events []cometbft.Event) error {
	for _, e := range events {
		var err error
		switch e.Type {
		case "coin_received":
			err = t.credit(e, "receiver", false)
		case "coin_spent":
			err = t.credit(e, "spender", true)
		case "coinbase":
			err = t.mint(e, "minter", false)
		case "burn":
			err = t.mint(e, "burner", true)
		case "transfer":
			amount, _ := e.Get("amount")
			_, named := e.Get("recipient")
			t.transferred = t.transferred || named && amount != ""
		}
		if err != nil {
			return fmt.Errorf("a %s event: %w", e.Type, err)
		}
	}
	return nil
}

func (t *tally) credit(e cometbft.Event, party string, negate bool) error {
	address, _ := e.Get(party)
	if address == "" {
		return fmt.Errorf("it names no %s", party)
	}
	address = strings.ToLower(address)
	return eachCoin(e, negate, func(c Coin) { t.add(Account{address, c.Denom}, c.Amount) })
}

func (t *tally) mint(e cometbft.Event, party string, negate bool) error {
	if _, ok := e.Get(party); !ok {
		return nil // another module's event of the same type
	}
	return eachCoin(e, negate, func(c Coin) {
		sum := t.minted.of(c.Denom)
		sum.Add(sum, c.Amount)
	})
}

// eachCoin reads an event's amount, such as "5ibc/27A6,100stake". It is empty for no coins.
func eachCoin(e cometbft.Event, negate bool, visit func(Coin)) error {
	list, amounts := "", 0
	for _, a := range e.Attributes {
		if a.Key == "amount" {
			list, amounts = a.Value, amounts+1
		}
	}
	if amounts != 1 {
		return fmt.Errorf("it has %d amounts", amounts)
	}
	if list == "" {
		return nil
	}
	for text := range strings.SplitSeq(list, ",") {
		denom := strings.TrimLeft(text, digits)
		coin, err := parseCoin(text[:len(text)-len(denom)], denom)
		if err != nil {
			return err
		}
		if negate {
			coin.Amount.Neg(coin.Amount)
		}
		visit(coin)
	}
	return nil
}

const digits = "0123456789"

func parseCoin(amount, denom string) (Coin, error) {
	// A denomination that starts with a point would be the rest of a decimal number.
	if amount == "" || len(amount) > maxDigits || strings.TrimLeft(amount, digits) != "" || denom == "" || denom[0] == '.' {
		return Coin{}, fmt.Errorf("%.100q is not a whole amount of a denomination", amount+denom)
	}
	value, _ := new(big.Int).SetString(amount, 10)
	return Coin{denom, value}, nil
}
