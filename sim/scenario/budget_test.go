package scenario

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/tutorial/registry"
)

func TestWorkIsCountedOverAllStepsAndCases(t *testing.T) {
	run := func(spent budget) (budget, error) {
		f, err := load("testdata/registry.yaml", []AnySuite{For(registry.New())})
		require.NoError(t, err)
		f.spent = spent
		err = f.run(t.Context(), f.TestCases[0], options{})
		return f.spent, err
	}
	once, err := run(budget{})
	require.NoError(t, err)
	require.Equal(t, 9+55, once.steps, "nine steps, and the slots from 9 to 63")
	require.Greater(t, once.rows, 10*1000, "each step reads a thousand validators")

	_, err = run(budget{maxSteps - once.steps, maxRows - once.rows})
	require.NoError(t, err)
	_, err = run(budget{steps: maxSteps - once.steps + 1})
	require.ErrorContains(t, err, "limit of 250000 steps")
	_, err = run(budget{rows: maxRows - once.rows + 1})
	require.ErrorContains(t, err, "limit of 10000000 rows")
}
