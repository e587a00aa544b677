package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/archive"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store"
)

func (a *app) status() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Print where a database stands, and what it was built from",
		Example: "  $0 status --db data\n  $0 status --db data --json | jq .tip.slot",
	}
	asJSON := cmd.Flags().Bool("json", false, "print one line of JSON")
	var named archiveFlag
	named.declare(cmd.Flags(), "the `folder` of the archive to describe (default: the one in the database's folder)")
	return a.onDatabase(cmd, func(ctx context.Context, _ []string) error {
		return a.read(ctx, func(s store.Store, status follower.Status) error {
			kept := named.summary(a.db, status)
			if *asJSON {
				return printJSON(a.stdout, struct {
					follower.Status
					Engine  string           `json:"engine"`
					Archive *archive.Summary `json:"archive,omitempty"`
				}{status, s.Engine(), kept})
			}
			_, err := fmt.Fprint(a.stdout, describe(status, s.Engine(), kept))
			return err
		})
	})
}

func describe(s follower.Status, engine string, kept *archive.Summary) string {
	var text strings.Builder
	line := func(name, value string) {
		if value != "" {
			fmt.Fprintf(&text, "%-9s%s\n", name, oneLine(value))
		}
	}
	if err := hasState(s); err != nil {
		line("phase", fmt.Sprintf("%s (%s)", s.Phase, err))
	} else {
		line("tip", inFull(s.Tip))
		line("phase", string(s.Phase))
		line("oldest", inFull(s.Oldest))
		line("window", fmt.Sprintf("%d, with %d blocks that can be taken back", s.Window, s.RollbackPoints))
	}
	if s.FinalBelow > 0 {
		line("final", fmt.Sprint("through slot ", s.FinalBelow-1))
	}
	line("chain", strings.TrimSpace(s.Chain.Kind+" "+s.Chain.ID))
	line("genesis", s.Chain.Genesis.String())
	if s.Chain.Start > 0 {
		line("from", fmt.Sprint(s.Chain.Start))
	}
	line("filter", s.Chain.Filter)
	if s.Backend.Name != "" {
		line("backend", fmt.Sprintf("%s, version %d", s.Backend.Name, s.Backend.Version))
	}
	line("settings", s.Backend.Settings)
	line("tables", strings.Join(tableNames(s), ", "))
	line("engine", engine)
	line("archive", describeArchive(kept))
	return text.String()
}

func inFull(p chain.Point) string {
	if p.IsOrigin() {
		return p.String()
	}
	return fmt.Sprintf("%d %s", p.Slot, p.Hash)
}

func tableNames(s follower.Status) (names []string) {
	for _, t := range s.Backend.Tables {
		names = append(names, t.Name)
	}
	return names
}

func (a *app) digest() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "digest",
		Short:   "Print a hash of all tables",
		Long:    "Equal rows give an equal hash, whatever the engine and whatever forks came between.",
		Example: "  $0 digest --db data",
	}
	asJSON := cmd.Flags().Bool("json", false, "print one line of JSON, with the tip that the hash is of")
	return a.onDatabase(cmd, func(ctx context.Context, _ []string) error {
		return a.read(ctx, func(s store.Store, _ follower.Status) error {
			digest, tip, err := follower.Digest(ctx, s)
			if err != nil {
				return err
			}
			if *asJSON {
				return printJSON(a.stdout, struct {
					Digest string      `json:"digest"`
					Tip    chain.Point `json:"tip"`
				}{digest, tip})
			}
			_, err = fmt.Fprintln(a.stdout, digest)
			return err
		})
	})
}
