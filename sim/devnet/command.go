package devnet

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// Command returns the devnet command. It runs until its context ends, or until
// the chain halts, which is an error.
func Command() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "devnet [APP_ADDRESSES GENESIS_FILE LISTEN_ADDRESS NODE_HOMES socket|grpc]",
		Short: "Run a stand-in CometBFT node that can be steered and forked",
		Long: `Run a stand-in CometBFT node that can be steered and forked.

With no arguments it runs four validators with the kvstore application. With
CometMock's five it drives one application for each node home; the lists are
comma-separated. It prints the address of its RPC, which has CometBFT's methods
and these: advance_blocks, advance_time, set_signing_status, cause_double_sign,
cause_light_client_attack, fork, prune, set_voting_power and devnet_status.`,
		Example: `  chainfollow devnet --seed 1
  curl '127.0.0.1:26657/advance_blocks?num_blocks=100'
  curl '127.0.0.1:26657/fork?num_blocks=5'`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 0 && len(args) != 5 {
				return fmt.Errorf("devnet takes no arguments, or five, not %d: APP_ADDRESSES GENESIS_FILE LISTEN_ADDRESS NODE_HOMES socket|grpc", len(args))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := o.config(args, cmd.Flags().Changed)
			if err != nil {
				return err
			}
			return run(cmd, cfg)
		},
	}
	f := cmd.Flags()
	f.StringVar(&o.Listen, "listen", "127.0.0.1:26657", "`address` of the RPC; port 0 picks a free one")
	f.IntVar(&o.validators, "validators", defaultValidators, "number of validators, of equal power")
	f.Int64SliceVar(&o.Powers, "powers", nil, "voting `power` of each validator, such as 70,20,10")
	f.StringVar(&o.ChainID, "chain-id", "", "chain `id` (default devnet, or that of the genesis file)")
	f.Uint64Var(&o.Seed, "seed", 0, "derive keys and times from this number, unless 0, so that block hashes repeat")
	f.Int64Var(&o.Retain, "retain", 0, "prune all but this many `blocks`; 0 keeps all")
	f.Int64Var(&o.interval, "block-production-interval", 1000, "`milliseconds` between automatic blocks; 0 or less for none")
	f.BoolVar(&o.AutoTx, "auto-tx", true, "make a block for each transaction")
	f.Int64Var(&o.blockTime, "block-time", -1, "`milliseconds` from one block's time to the next; negative to follow the system clock")
	f.Int64Var(&o.start, "starting-timestamp", -1, "time of the first block, in `milliseconds` since 1970; negative for now")
	f.BoolVar(&o.startFromGenesis, "starting-timestamp-from-genesis", false, "give the first block the genesis file's time")
	return cmd
}

func run(cmd *cobra.Command, cfg Config) error {
	ctx := cmd.Context()
	cfg.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
	d, err := Start(ctx, cfg)
	if err != nil {
		if ctx.Err() != nil {
			return nil // an interrupt is a normal end
		}
		return err
	}
	defer d.Close()
	for _, v := range d.Status().Validators {
		cfg.Logger.Info("validator", "address", v.Address, "power", v.Power)
	}
	if _, err := fmt.Fprintln(cmd.OutOrStdout(), d.URL()); err != nil {
		return err
	}
	return d.Wait(ctx)
}

// options are the flags: those that map directly to a Config, and the rest.
type options struct {
	Config
	validators                 int
	interval, blockTime, start int64
	startFromGenesis           bool
}

func (o options) config(args []string, given func(flag string) bool) (Config, error) {
	cfg := o.Config
	if max(o.interval, o.blockTime) > math.MaxInt64/int64(time.Millisecond) {
		return cfg, errors.New("--block-time and --block-production-interval are in milliseconds, and at most 292 years")
	}
	cfg.Interval = time.Duration(max(o.interval, 0)) * time.Millisecond
	if o.blockTime >= 0 {
		cfg.BlockTime = max(time.Duration(o.blockTime)*time.Millisecond, minStep)
	}
	switch {
	case o.startFromGenesis:
	case o.start >= 0:
		cfg.Start = time.UnixMilli(o.start)
	case o.Seed == 0:
		cfg.Start = time.Now()
	}

	if len(args) == 0 {
		if o.validators < 1 || o.validators > maxValidators {
			return cfg, fmt.Errorf("--validators is %d: give from 1 to %d", o.validators, maxValidators)
		}
		if given("validators") && given("powers") && len(cfg.Powers) != o.validators {
			return cfg, fmt.Errorf("--validators is %d and --powers lists %d: leave out --validators", o.validators, len(cfg.Powers))
		}
		if len(cfg.Powers) == 0 {
			cfg.Powers = slices.Repeat([]int64{defaultPower}, o.validators)
		}
		return cfg, nil
	}
	for _, flag := range []string{"listen", "validators", "powers"} {
		if given(flag) {
			return cfg, fmt.Errorf("--%s repeats what the five arguments say: leave it out", flag)
		}
	}
	return withArguments(cfg, args)
}

// withArguments adds CometMock's five arguments to a config.
func withArguments(cfg Config, args []string) (_ Config, err error) {
	homes := splitList(args[3])
	cfg.Remote, cfg.Listen, cfg.Transport = splitList(args[0]), args[2], strings.ToLower(args[4])
	if len(homes) == 0 || len(homes) != len(cfg.Remote) {
		return cfg, fmt.Errorf("%d application addresses and %d node homes: give one of each for every validator", len(cfg.Remote), len(homes))
	}
	for _, home := range homes {
		key, err := readKey(home)
		if err != nil {
			return cfg, err
		}
		cfg.Keys = append(cfg.Keys, key)
	}
	cfg.Genesis, err = readGenesis(args[1])
	return cfg, err
}

// splitList allows spaces, and the stray commas of a list built in a shell loop.
func splitList(list string) (items []string) {
	for item := range strings.SplitSeq(list, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
