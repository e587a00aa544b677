package steps_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/internal/harness/steps"
)

func TestWatchGivesUpOnlyOnWorkThatStandsStill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		require.NoError(t, steps.Watch(t.Context(), func(ctx context.Context) error {
			for slot := range uint64(10) {
				steps.Beat(ctx, slot)
				time.Sleep(50 * time.Second)
			}
			return nil
		}))
		require.Equal(t, &steps.HangError{Slot: 7}, steps.Watch(t.Context(), func(ctx context.Context) error {
			steps.Beat(ctx, 7)
			<-ctx.Done()
			return nil
		}))
	})
}
