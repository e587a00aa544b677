package bank

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/cosmos/btcutil/bech32"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// ErrPowerReduction is the error of a genesis file that needs a [GenesisFile.PowerReduction].
var ErrPowerReduction = errors.New("which of its validators are bonded depends on the chain's power reduction, which is not in the file")

type stakingState struct {
	Params struct {
		MaxValidators int    `json:"max_validators"`
		BondDenom     string `json:"bond_denom"`
	} `json:"params"`
	Validators []struct {
		Operator string `json:"operator_address"`
		Jailed   bool   `json:"jailed"`
		Status   string `json:"status"`
		Tokens   string `json:"tokens"`
	} `json:"validators"`
	Exported bool `json:"exported"`
}

type genesisTx struct {
	Body struct {
		Messages []jsontext.Value `json:"messages"`
	} `json:"body"`
	AuthInfo struct {
		Fee struct {
			Amount  []fileCoin `json:"amount"`
			Payer   string     `json:"payer"`
			Granter string     `json:"granter"`
		} `json:"fee"`
	} `json:"auth_info"`
}

// A candidate is a validator that may enter the first set.
type candidate struct {
	operator []byte
	stake    Coin
	bonded   bool // its stake is in the bonded pool already
}

// A launch repeats what the SDK does to balances in InitChain, whose events are
// dropped. Each genesis transaction pays its fee, and puts its validator's stake
// in the pool of unbonded tokens. The stakes of the first set then go on to the
// bonded pool.
type launch struct {
	changes
	prefix     string // of accounts' addresses
	candidates []candidate
}

// stake returns those changes. Holder is any account's address.
func stake(doc *document, holder string, powerReduction *big.Int) (*changes, error) {
	staking, txs := doc.State.Staking, doc.State.Genutil.Txs
	if staking.Exported {
		staking.Validators = nil // their set is taken as it is
	}
	var l launch
	if len(txs)+len(staking.Validators) == 0 {
		return &l.changes, nil
	}
	var err error
	if l.prefix, _, err = decodeAddress(holder); err != nil {
		return nil, err
	}
	for _, v := range staking.Validators {
		if !v.Jailed {
			if _, err := l.nominate(v.Operator, fileCoin{staking.Params.BondDenom, v.Tokens}, v.Status == "BOND_STATUS_BONDED"); err != nil {
				return nil, fmt.Errorf("its validator %.100q: %w", v.Operator, err)
			}
		}
	}
	for i, tx := range txs {
		if err := l.deliver(tx); err != nil {
			return nil, fmt.Errorf("its genesis transaction %d: %w", i+1, err)
		}
	}

	first, err := l.firstSet(staking.Params.MaxValidators, powerReduction)
	for _, c := range first {
		if !c.bonded {
			l.move(l.module("not_bonded_tokens_pool"), l.module("bonded_tokens_pool"), c.stake)
		}
	}
	return &l.changes, err
}

func (l *launch) nominate(operator string, stake fileCoin, bonded bool) (c candidate, err error) {
	c.bonded = bonded
	if _, c.operator, err = decodeAddress(operator); err != nil {
		return c, err
	}
	if c.stake, err = stake.parse(); err != nil {
		return c, err
	}
	l.candidates = append(l.candidates, c)
	return c, nil
}

func (l *launch) deliver(tx genesisTx) error {
	var signer string
	for _, raw := range tx.Body.Messages {
		var msg struct {
			Type     string   `json:"@type"`
			Operator string   `json:"validator_address"`
			Value    fileCoin `json:"value"`
		}
		if err := json.Unmarshal(raw, &msg, jsonOptions); err != nil {
			return err
		}
		if msg.Type != "/cosmos.staking.v1beta1.MsgCreateValidator" {
			return fmt.Errorf("what %.100q does to balances is unknown: use a state that a node has exported", msg.Type)
		}
		c, err := l.nominate(msg.Operator, msg.Value, false)
		if err != nil {
			return err
		}
		account := l.address(c.operator)
		l.move(account, l.module("not_bonded_tokens_pool"), c.stake)
		signer = cmp.Or(signer, account)
	}
	fee := tx.AuthInfo.Fee
	for _, c := range fee.Amount {
		coin, err := c.parse()
		if err != nil {
			return fmt.Errorf("its fee: %w", err)
		}
		l.move(strings.ToLower(cmp.Or(fee.Granter, fee.Payer, signer)), l.module("fee_collector"), coin)
	}
	return nil
}

// firstSet returns the validators that are bonded at the start. If the power
// reduction is not given, it tries those that chains use, and they have to agree.
func (l *launch) firstSet(size int, powerReduction *big.Int) ([]candidate, error) {
	if powerReduction != nil {
		return l.strongest(size, powerReduction), nil
	}
	usual, ethereum := l.strongest(size, big.NewInt(1e6)), l.strongest(size, big.NewInt(1e18))
	if len(usual) == 0 {
		// No chain starts without a validator, so this one has a lower reduction.
		usual = l.strongest(size, big.NewInt(1))
		if slices.ContainsFunc(l.candidates, func(c candidate) bool { return c.stake.Amount.Cmp(l.candidates[0].stake.Amount) != 0 }) {
			return nil, ErrPowerReduction
		}
	}
	if len(ethereum) > 0 && unbondedStake(ethereum).Cmp(unbondedStake(usual)) != 0 {
		return nil, ErrPowerReduction
	}
	return usual, nil
}

// strongest picks candidates as the staking module does: by power, which must
// not be 0, and then by address.
func (l *launch) strongest(size int, powerReduction *big.Int) []candidate {
	power := func(c candidate) *big.Int { return new(big.Int).Quo(c.stake.Amount, powerReduction) }
	set := slices.DeleteFunc(slices.Clone(l.candidates), func(c candidate) bool { return power(c).Sign() == 0 })
	slices.SortFunc(set, func(a, b candidate) int {
		return cmp.Or(power(b).Cmp(power(a)), len(b.operator)-len(a.operator), bytes.Compare(a.operator, b.operator))
	})
	if size > 0 && size < len(set) {
		return set[:size]
	}
	return set
}

func unbondedStake(set []candidate) *big.Int {
	sum := new(big.Int)
	for _, c := range set {
		if !c.bonded {
			sum.Add(sum, c.stake.Amount)
		}
	}
	return sum
}

// module returns the address of a module's account.
func (l *launch) module(name string) string {
	hash := sha256.Sum256([]byte(name))
	return l.address(hash[:20])
}

func (l *launch) address(raw []byte) string {
	address, _ := bech32.EncodeFromBase256(l.prefix, raw) // any bytes can be encoded
	return address
}

func decodeAddress(address string) (prefix string, raw []byte, err error) {
	if prefix, raw, err = bech32.DecodeToBase256(address); err != nil {
		return "", nil, fmt.Errorf("%.100q is not a bech32 address", address)
	}
	return prefix, raw, nil
}
