package process

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/chainfollow/chainfollow/sim/chaos"
	"github.com/chainfollow/chainfollow/sim/devnet"
)

// window is the followers'. Each fork stays inside it.
const window = 12

// A validator is what the run expects of one, apart from what the devnet says.
type validator struct {
	devnet.Validator
	full int64 // its power while it is in the set
}

func (r *run) startNet(ctx context.Context, powers []int64) (err error) {
	r.logf("a devnet with the powers %v", powers)
	seed := r.Seed | 1<<63 // to a devnet, 0 is no seed
	if r.net, err = devnet.Start(ctx, devnet.Config{Powers: powers, Seed: seed}); err != nil {
		return err
	}
	r.validators, r.settled = nil, r.net.Status().Height
	for i, v := range r.net.Status().Validators {
		r.validators = append(r.validators, validator{devnet.Validator{Address: v.Address, Power: powers[i], Signing: true}, powers[i]})
	}
	return nil
}

func (r *run) power() (signing, total int64) {
	for _, v := range r.validators {
		if total += v.Power; v.Signing {
			signing += v.Power
		}
	}
	return signing, total
}

func (r *run) hasQuorum() bool {
	signing, total := r.power()
	return 3*signing > 2*total
}

// produce calls what needs blocks, which must get them exactly if there is a quorum.
func (r *run) produce(blocks func() error) (made bool, err error) {
	before := r.tip()
	err = blocks()
	signing, total := r.power()
	switch made = r.tip() != before; {
	case err != nil && !errors.Is(err, devnet.ErrStalled):
		return false, err
	case made != r.hasQuorum() || made != (err == nil):
		return false, r.fail(chaos.Progress, "with %d of %d voting power signing, the chain went from %s to %s", signing, total, before, r.tip())
	case !made:
		r.logf("the chain is stalled, with %d of %d voting power signing", signing, total)
	case signing < total:
		r.logf("the chain advances, with %d of %d voting power signing", signing, total)
	}
	return made, nil
}

// txs write to a few keys, and differ from those of any other block.
func (r *run) txs() (txs [][]byte) {
	for range 1 + r.random.IntN(3) {
		txs = append(txs, fmt.Appendf(nil, "key%d=%d", r.random.IntN(5), r.random.Uint64()))
	}
	return txs
}

func (r *run) grow(ctx context.Context, blocks int) error {
	_, err := r.produce(func() (err error) {
		for ; blocks > 0 && err == nil; blocks-- {
			err = r.net.Commit(ctx, r.txs()...)
		}
		return err
	})
	return err
}

// fork always makes the chain longer, so no follower has ever been further on.
func (r *run) fork(ctx context.Context, drop int) error {
	if drop = min(drop, int(r.net.Status().Height-r.settled)); drop == 0 {
		return nil
	}
	made, err := r.produce(func() error { return r.net.Fork(ctx, drop, drop+1, r.txs()...) })
	if made {
		r.logf("the chain forks %d blocks deep", drop)
		r.forks++
	}
	return err
}

// repeat checks that a change has been made, and that making it again does nothing.
func (r *run) repeat(change func() error) error {
	once := r.net.Status()
	if !slices.EqualFunc(r.validators, once.Validators, func(want validator, got devnet.Validator) bool { return want.Validator == got }) {
		return r.fail(chaos.Effect, "the validators are %v, not %v", once.Validators, r.validators)
	}
	if err := change(); err != nil {
		return r.fail(chaos.Effect, "a change that was repeated is refused: %w", err)
	}
	if twice := r.net.Status(); !reflect.DeepEqual(once, twice) {
		return r.fail(chaos.Effect, "a change that was repeated took the chain from %v to %v", once, twice)
	}
	return nil
}

func (r *run) setSigning(i int, signing bool) action {
	return func(ctx context.Context) error {
		v := &r.validators[i]
		if v.Signing != signing {
			r.logf("validator %d: signing %t", i, signing)
			r.changes++
		}
		change := func() error { return r.net.SetSigning(ctx, v.Address, signing) }
		if err := change(); err != nil {
			return err
		}
		v.Signing = signing
		return r.repeat(change)
	}
}

func (r *run) signAll(ctx context.Context) (err error) {
	for i := 0; i < len(r.validators) && err == nil; i++ {
		err = r.setSigning(i, true)(ctx)
	}
	return err
}

// setMember has a validator leave the set or rejoin it, which takes a quorum.
func (r *run) setMember(i int, member bool) action {
	return func(ctx context.Context) error {
		v, power := &r.validators[i], int64(0)
		if member {
			power = v.full
		} else if _, total := r.power(); total == v.Power {
			return nil // a set cannot be empty
		}
		change := func() error { return r.net.SetPower(ctx, v.Address, power) }
		if v.Power != power {
			if made, err := r.produce(change); !made {
				return err
			}
			r.logf("validator %d: power %d", i, power)
			v.Power, r.settled = power, r.net.Status().Height
			r.changes++
		}
		return r.repeat(change)
	}
}
