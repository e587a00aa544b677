package lifecycle

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/cometbft/cometbft/crypto"
	"github.com/cometbft/cometbft/crypto/ed25519"
	"github.com/cometbft/cometbft/types"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/sim/chaos"
)

// A model is what a run expects of the chain, worked out apart from the devnet
// and the application.
type model struct {
	validators []validator
	// current has each validator's power in the next block, and upcoming in the
	// one after that. They are replaced, never changed.
	current, upcoming []int64
	// history has the hash of each block's set, from height 1 on.
	history []chain.Hash
}

type validator struct {
	key                     crypto.PrivKey
	power                   int64 // while it is a member and not jailed
	member, jailed, signing bool
}

func (v validator) active() bool { return v.member && !v.jailed }

// A change is a [Change] to a validator of the model.
type change struct {
	kind      Kind
	validator int
}

func (c change) String() string { return fmt.Sprintf("%s:%d", c.kind, c.validator) }

// newcomer is the validator that is not in the first set.
const newcomer = 2

func newModel(seed uint64, powers []int64) *model {
	m := new(model)
	for i, power := range powers {
		key := ed25519.GenPrivKeyFromSecret(fmt.Appendf(nil, "lifecycle/%d/%d", seed, i))
		m.validators = append(m.validators, validator{key: key, power: power, member: i != newcomer, signing: true})
	}
	m.current, m.upcoming = m.powers(), m.powers()
	return m
}

// drawSize picks mostly small sets, in which each validator matters.
func drawSize(random *rand.Rand) int {
	switch n := random.IntN(20); {
	case n == 0:
		return chaos.MaxNodes
	case n < 4:
		return 13 + random.IntN(88)
	}
	return minValidators + random.IntN(10)
}

// drawPowers picks powers of up to 40 bits. Most often the first validator then gets
// exactly two thirds or one third of the first set's, or one unit more or less.
func drawPowers(random *rand.Rand, size int) []int64 {
	powers, bits := make([]int64, size), 1+random.IntN(40)
	var others int64
	for i := range powers {
		powers[i] = 2 + 2*random.Int64N(1<<random.IntN(bits))
		if i > 0 && i != newcomer {
			others += powers[i]
		}
	}
	switch nudge := random.Int64N(3) - 1; random.IntN(4) {
	case 0, 1:
		powers[0] = 2*others + nudge
	case 2:
		powers[0] = max(others/2+nudge, 1)
	}
	return powers
}

func (m *model) powers() []int64 {
	powers := make([]int64, len(m.validators))
	for i, v := range m.validators {
		if v.active() {
			powers[i] = v.power
		}
	}
	return powers
}

// isLast reports whether the set would be empty without validator i.
func (m *model) isLast(i int) bool {
	return !slices.ContainsFunc(m.validators[:i], validator.active) && !slices.ContainsFunc(m.validators[i+1:], validator.active)
}

func (m *model) power() (signing, total int64) {
	for i, v := range m.validators {
		total += m.current[i]
		if v.signing {
			signing += m.current[i]
		}
	}
	return signing, total
}

func (m *model) hasQuorum() bool {
	signing, total := m.power()
	return 3*signing > 2*total
}

// commit adds a block, and returns those of its changes that had an effect.
func (m *model) commit(changes []change) (effective []change) {
	var set []*types.Validator
	for i, v := range m.validators {
		if m.current[i] > 0 {
			set = append(set, types.NewValidator(v.key.PubKey(), m.current[i]))
		}
	}
	m.history = append(m.history, chain.Hash(types.NewValidatorSet(set).Hash()))

	for _, c := range changes {
		v := &m.validators[c.validator]
		member, jailed := v.member, v.jailed
		switch c.kind {
		case Join:
			v.member = true
		case Leave:
			v.member, v.jailed = false, false
		case Jail:
			v.jailed = v.member
		case Unjail:
			v.jailed = false
		}
		if v.member != member || v.jailed != jailed {
			effective = append(effective, c)
		}
	}
	m.current, m.upcoming = m.upcoming, m.powers()
	return effective
}
