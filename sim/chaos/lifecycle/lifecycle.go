// Package lifecycle is the chaos mode in which validators join, leave, are jailed
// and come back, on a devnet with real followers. It is apart so that package
// chaos compiles no CometBFT.
package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	dbm "github.com/cometbft/cometbft-db"
	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/types"

	"github.com/chainfollow/chainfollow/sim/chaos"
	"github.com/chainfollow/chainfollow/sim/devnet"
)

// Updates is the check that CometBFT accepts each of the application's validator
// updates, and that they lead to the set that the changes call for.
const Updates chaos.Check = "updates"

const defaultSteps, minValidators = 20, 3

// Mode returns [Run] as a mode of [chaos.Command].
func Mode(app Application) chaos.Mode {
	return chaos.Mode{
		Name: "lifecycle",
		Help: fmt.Sprintf("validators join, leave, are jailed and return (%d to %d by the seed, %d steps)", minValidators, chaos.MaxNodes, defaultSteps),
		Run:  func(ctx context.Context, c chaos.Config) (string, error) { return Run(ctx, app, c) },
	}
}

// Run takes one validator through every change, then takes c.Steps random steps,
// and then restores the first set. Here c.Nodes is the number of validators, which
// the seed picks if it is 0. A check that fails is a [*chaos.CheckError]. Run
// returns a summary.
func Run(ctx context.Context, app Application, c chaos.Config) (summary string, err error) {
	random := rand.New(rand.NewPCG(c.Seed, 0))
	if c, err = c.Complete(drawSize(random), defaultSteps); err != nil {
		return "", err
	}
	if c.Nodes < minValidators {
		return "", fmt.Errorf("a lifecycle needs at least %d validators", minValidators)
	}
	if app.New == nil || app.Tx == nil {
		return "", errors.New("the Application needs both New and Tx")
	}
	r := &run{Config: c, app: app, random: random, model: newModel(c.Seed, drawPowers(random, c.Nodes))}
	if err := r.play(ctx); err != nil {
		return "", cmp.Or(ctx.Err(), err)
	}
	return fmt.Sprintf("%d validators, %d steps, %d blocks, %d stalls; %d joins, %d leaves, %d jailings, %d releases",
		c.Nodes, r.step, len(r.history), r.stalls, r.made[Join], r.made[Leave], r.made[Jail], r.made[Unjail]), nil
}

type run struct {
	chaos.Config
	*model
	app       Application
	random    *rand.Rand
	net       *devnet.Net
	followers []*watcher

	step, stalls int
	made         [kinds]int // the changes that had an effect
}

func (r *run) logf(format string, args ...any) {
	fmt.Fprintf(r.Log, "%d: %s\n", r.step, fmt.Sprintf(format, args...))
}

func (r *run) fail(c chaos.Check, format string, args ...any) error {
	return &chaos.CheckError{Check: c, Step: r.step, Err: fmt.Errorf(format, args...)}
}

func (r *run) play(ctx context.Context) error {
	first := r.current
	r.logf("a devnet with the powers %v", first)
	if err := r.startNet(ctx); err != nil {
		return err
	}
	defer r.net.Close()
	for range followers {
		w := watch(ctx, r.net.URL())
		defer w.stop()
		r.followers = append(r.followers, w)
	}

	steps := []step{r.crossTheBoundary}
	for _, kinds := range [][]Kind{{Join}, {Jail}, {Unjail}, {Leave}, {Join}, {Jail, Leave}} {
		steps = append(steps, func(ctx context.Context) error { return r.change(ctx, newcomer, kinds...) })
	}
	steps = append(steps, slices.Repeat([]step{r.pick}, r.Steps)...)
	steps = append(steps, func(ctx context.Context) error { return r.restore(ctx, first) })
	for _, take := range steps {
		r.step++
		if err := take(ctx); err != nil {
			return err
		}
		if err := r.checkFollowers(); err != nil {
			return err
		}
	}
	return r.compareDigests(ctx)
}

func (r *run) startNet(ctx context.Context) (err error) {
	// This genesis has no vote extensions, which every validator would check for every other.
	cfg := devnet.Config{
		Genesis: &types.GenesisDoc{ChainID: "lifecycle"},
		Seed:    r.Seed | 1<<63, // to a devnet, 0 is no seed
		App:     func(dbm.DB) abci.Application { return r.app.New() },
	}
	for i, v := range r.validators {
		cfg.Keys = append(cfg.Keys, v.key)
		if power := r.current[i]; power > 0 {
			cfg.Genesis.Validators = append(cfg.Genesis.Validators, types.GenesisValidator{PubKey: v.key.PubKey(), Power: power})
		}
	}
	r.net, err = devnet.Start(ctx, cfg)
	r.commit(nil) // a devnet starts with a block
	return err
}

// block tries to make a block with the changes, which must succeed exactly if
// more than two thirds of the power signs.
func (r *run) block(ctx context.Context, changes ...change) error {
	var txs [][]byte
	for _, c := range changes {
		v := r.validators[c.validator]
		txs = append(txs, r.app.Tx(Change{Kind: c.kind, Key: v.key.PubKey(), Power: v.power}))
	}
	signing, total := r.power()
	expected := r.hasQuorum()
	err := r.net.Commit(ctx, txs...)
	if err != nil && !errors.Is(err, devnet.ErrStalled) {
		return r.fail(Updates, "%w", err)
	}
	if expected {
		for _, c := range r.commit(changes) {
			r.made[c.kind]++
		}
	} else {
		r.logf("the chain is stalled, with %d of %d voting power signing", signing, total)
		r.stalls++
	}

	status := r.net.Status()
	if expected != (err == nil) || status.Height != int64(len(r.history)) {
		return r.fail(chaos.Progress, "with %d of %d voting power signing, the chain is at height %d, not %d", signing, total, status.Height, len(r.history))
	}
	for i, v := range status.Validators {
		if v.Power != r.current[i] {
			return r.fail(Updates, "validator %d has the power %d in block %d, not %d", i, v.Power, status.Height+1, r.current[i])
		}
	}
	return nil
}
