package main

import (
	"testing"

	"github.com/chainfollow/chainfollow/laws"
	"github.com/chainfollow/chainfollow/laws/evmtest"
	"github.com/chainfollow/chainfollow/sim/scenario"
)

func TestLaws(t *testing.T) { laws.Check(t, evmtest.For(Uniswap)) }

func TestScenarios(t *testing.T) { scenario.Check(t, "testdata/*.yaml", scenario.For(Uniswap)) }
