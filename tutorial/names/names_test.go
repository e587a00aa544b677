package names

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/laws"
)

var actions = rapid.SliceOf(rapid.Custom(func(t *rapid.T) Action {
	return Action{
		Name:    rapid.SampledFrom([]string{"sun", "moon"}).Draw(t, "name"),
		By:      rapid.SampledFrom([]string{"alice", "bob"}).Draw(t, "by"),
		Release: rapid.Bool().Draw(t, "release"),
	}
}))

func TestLaws(t *testing.T) { laws.Check(t, laws.For(Backend, actions)) }
