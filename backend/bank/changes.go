package bank

import (
	"fmt"
	"math/big"

	"github.com/chainfollow/chainfollow/backend"
)

// sums adds up signed amounts by key, and keeps the keys in the order in which
// they first came. The zero value is empty.
type sums[K comparable] struct {
	index   map[K]int
	keys    []K
	amounts []*big.Int
}

// of returns the sum for k, to be changed in place.
func (s *sums[K]) of(k K) *big.Int {
	i, ok := s.index[k]
	if !ok {
		if s.index == nil {
			s.index = map[K]int{}
		}
		i = len(s.keys)
		s.index[k], s.keys, s.amounts = i, append(s.keys, k), append(s.amounts, new(big.Int))
	}
	return s.amounts[i]
}

// changes are the net changes to balances and to the supply. Summing them first
// lets a block read all of its rows at once and write each once. It also makes
// the order of events unimportant, which a block does not give in full.
type changes struct {
	balances sums[Account]
	supply   sums[string]
}

// add changes a balance, and the supply with it.
func (c *changes) add(a Account, amount *big.Int) {
	balance, supply := c.balances.of(a), c.supply.of(a.Denom)
	balance.Add(balance, amount)
	supply.Add(supply, amount)
}

func (c *changes) move(from, to string, coin Coin) {
	c.add(Account{from, coin.Denom}, new(big.Int).Neg(coin.Amount))
	c.add(Account{to, coin.Denom}, coin.Amount)
}

func (c *changes) write(tx *backend.Tx) error {
	balances, _ := Balances.GetMany(tx, c.balances.keys)
	for i, a := range c.balances.keys {
		change := c.balances.amounts[i]
		if change.Sign() == 0 {
			continue
		}
		switch balance := new(big.Int).Add(balances[i], change); balance.Sign() {
		case -1:
			return fmt.Errorf("%q has %s of %q, and would be left with %s", a.Address, balances[i], a.Denom, balance)
		case 0:
			Balances.Delete(tx, a)
		default:
			Balances.Put(tx, a, balance)
		}
	}

	supplies, _ := Supply.GetMany(tx, c.supply.keys)
	for i, denom := range c.supply.keys {
		change := c.supply.amounts[i]
		if change.Sign() == 0 {
			continue
		}
		if supply := new(big.Int).Add(supplies[i], change); supply.Sign() == 0 {
			Supply.Delete(tx, denom)
		} else {
			Supply.Put(tx, denom, supply)
		}
	}
	return tx.Err()
}
