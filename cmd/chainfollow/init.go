package main

import (
	"errors"
	"fmt"
	"os/exec"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/chainfollow/chainfollow/cmd/chainfollow/internal/scaffold"
)

type initFlags struct {
	abiFlags
	from string
}

func initCommand() *cobra.Command {
	var flags initFlags
	cmd := &cobra.Command{
		Use:   "init DIR",
		Short: "Write a Go module that indexes a contract, from its ABI",
		Long: `Write a Go module that indexes a contract, from its ABI.

It has a type, a table and a handler for each event, a test of the laws, and a main
with all of chainfollow's commands for a database. Change the handlers from there.`,
		Example: "  chainfollow init pool --abi Pool.json --address 0x88e6A0c2dDD26FEEb64F039a2c41296FcB3f5640 --from 12376729",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 || args[0] == "" {
				return errors.New("init needs one folder: see chainfollow init --help")
			}
			module, err := flags.module()
			if err != nil {
				return err
			}
			if err := module.Write(args[0]); err != nil {
				return err
			}
			return finishModule(cmd, args[0])
		},
	}
	flags.declare(cmd.Flags(), "")
	cmd.Flags().StringVar(&flags.from, "from", "0", "the first `block` to index, such as that of the contract's deployment")
	return cmd
}

func (f *initFlags) module() (m scaffold.Module, err error) {
	if m.From, err = strconv.ParseUint(f.from, 10, 64); err != nil {
		return m, errors.New("--from must be the number of a block")
	}
	file, err := f.readABI()
	if err != nil {
		return m, err
	}
	if m.Events, err = f.findEvents(file); err != nil {
		return m, err
	}
	m.Contracts, err = f.contracts()
	m.Library = scaffold.OwnLibrary()
	return m, err
}

// finishModule has the go command complete go.mod and go.sum.
func finishModule(cmd *cobra.Command, dir string) error {
	tidy := exec.CommandContext(cmd.Context(), "go", "mod", "tidy")
	tidy.Dir, tidy.Stderr = dir, cmd.ErrOrStderr()
	if err := tidy.Run(); err != nil {
		return fmt.Errorf("the module is written, but go mod tidy failed (%w): run that in %s, with Go 1.26 or newer", err, dir)
	}
	_, err := fmt.Fprintf(cmd.OutOrStdout(), `The indexer is in %s, and its handlers in handlers.go. In that folder:

  go test
  go run . follow --rpc http://localhost:8545 --db data --listen 8080
`, dir)
	return err
}
