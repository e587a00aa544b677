package bank

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/chainfollow/chainfollow/backend"
)

// ErrNoGenesis is the error of a new or wiped database whose [Genesis] is from
// [StoredGenesis], and so has no balances.
var ErrNoGenesis = errors.New("the bank backend needs the chain's genesis file, since events give only the changes of balances")

const (
	// sampleSize is how many of the file's balances are compared with the
	// application's at the first block.
	sampleSize = 1000
	// batchSize is how many of them are written at once.
	batchSize = 4096
)

// A Genesis is the state of the bank before a block. Its file is the one that the
// chain started with, or one that a node has exported since.
type Genesis struct {
	chainID string
	height  uint64 // of the first block after it
	digest  string // of the balances, however the file is laid out

	path   string   // empty if it is from StoredGenesis
	moves  *changes // what the application does to the file's balances as it starts
	sample []Account
}

// A GenesisFile says where a genesis is. Only Path is required.
type GenesisFile struct {
	Path string
	// PowerReduction is the stake that gives a validator one unit of voting power,
	// which is in the chain's code and not in its file. It is needed only if
	// [ReadGenesis] asks for it.
	PowerReduction *big.Int
}

// ReadGenesis reads and checks a genesis file, without keeping its balances in
// memory. The backend reads the file again for each new or wiped database.
func ReadGenesis(ctx context.Context, file GenesisFile) (*Genesis, error) {
	g := &Genesis{path: file.Path}
	if err := g.read(ctx, file.PowerReduction); err != nil {
		return nil, g.explain(err)
	}
	return g, nil
}

func (g *Genesis) explain(err error) error { return fmt.Errorf("the genesis file %q: %w", g.path, err) }

func (g *Genesis) read(ctx context.Context, powerReduction *big.Int) error {
	var totals sums[string]
	digest := newDigest()
	doc, err := readFile(ctx, g.path, func(b Balance) error {
		digest.add(b)
		total := totals.of(b.Denom)
		total.Add(total, b.Amount)
		if len(g.sample) < sampleSize {
			g.sample = append(g.sample, b.Account)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := checkSupply(doc.State.Bank.Supply, &totals); err != nil {
		return err
	}
	height := strings.Trim(string(doc.InitialHeight), `"`)
	if g.height, err = strconv.ParseUint(cmp.Or(height, "0"), 10, 63); err != nil {
		return fmt.Errorf("its initial_height is %.40q, not a height", height)
	}
	g.chainID, g.height = doc.ChainID, max(g.height, 1)

	var holder string // any address, for its prefix
	if len(g.sample) > 0 {
		holder = g.sample[0].Address
	}
	if g.moves, err = stake(doc, holder, powerReduction); err != nil {
		return err
	}
	g.sample = append(g.sample, g.moves.balances.keys...)
	g.digest = digest.finish(g.moves)
	return nil
}

// checkSupply refuses what the SDK would. The supply may be left out.
func checkSupply(stated []fileCoin, totals *sums[string]) error {
	if len(stated) == 0 {
		return nil
	}
	var supply sums[string]
	for _, c := range stated {
		coin, err := c.parse()
		if err != nil {
			return fmt.Errorf("its supply: %w", err)
		}
		supply.of(coin.Denom).Set(coin.Amount)
	}
	for _, denom := range slices.Concat(supply.keys, totals.keys) {
		if want, have := supply.of(denom), totals.of(denom); have.Cmp(want) != 0 {
			return fmt.Errorf("its balances of %.130q add up to %s, and its supply is %s", denom, have, want)
		}
	}
	return nil
}

const settingsFormat = "chain=%q height=%d genesis=%s"

func (g *Genesis) settings() string {
	return fmt.Sprintf(settingsFormat, g.chainID, g.height, g.digest)
}

// StoredGenesis returns the genesis of a database from the backend's stored
// [backend.Schema.Settings], so that the file is needed only once.
func StoredGenesis(settings string) (*Genesis, error) {
	var g Genesis
	if _, err := fmt.Sscanf(settings, settingsFormat, &g.chainID, &g.height, &g.digest); err != nil {
		return nil, fmt.Errorf("%.200q are not the settings of the bank backend", settings)
	}
	return &g, nil
}

// write fills empty tables.
func (g *Genesis) write(ctx context.Context, tx *backend.Tx) error {
	if g.path == "" {
		return ErrNoGenesis
	}
	if err := g.copyFile(ctx, tx); err != nil {
		return g.explain(err)
	}
	if err := g.moves.write(tx); err != nil {
		return g.explain(fmt.Errorf("its validators stake too much: %w", err))
	}
	return nil
}

func (g *Genesis) copyFile(ctx context.Context, tx *backend.Tx) error {
	var batch changes
	flush := func() error {
		_, held := Balances.GetMany(tx, batch.balances.keys)
		if i := slices.Index(held, true); i >= 0 {
			return listedTwice(batch.balances.keys[i])
		}
		err := batch.write(tx)
		batch = changes{}
		return err
	}
	digest := newDigest()
	_, err := readFile(ctx, g.path, func(b Balance) error {
		digest.add(b)
		if _, held := batch.balances.index[b.Account]; held {
			return listedTwice(b.Account)
		}
		batch.add(b.Account, b.Amount)
		if len(batch.balances.keys) < batchSize {
			return nil
		}
		return flush()
	})
	if err != nil {
		return err
	}
	if digest.finish(g.moves) != g.digest {
		return errors.New("it has changed since it was first read")
	}
	return flush()
}

func listedTwice(a Account) error {
	return fmt.Errorf("it lists the balance of %.100q in %.130q twice", a.Address, a.Denom)
}

// A digest identifies the balances of a genesis.
type digest struct {
	hash hash.Hash
	line []byte
}

func newDigest() *digest { return &digest{hash: sha256.New()} }

func (d *digest) add(b Balance) {
	d.line = append(append(d.line[:0], b.Address...), 0)
	d.line = append(append(d.line, b.Denom...), 0)
	d.line = append(b.Amount.Append(d.line, 10), 0)
	d.hash.Write(d.line)
}

func (d *digest) finish(moves *changes) string {
	for i, a := range moves.balances.keys {
		d.add(Balance{a, moves.balances.amounts[i]})
	}
	return fmt.Sprintf("%.16x", d.hash.Sum(nil))
}
