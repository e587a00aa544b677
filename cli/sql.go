package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/mirror/sink"
	"github.com/chainfollow/chainfollow/store"
)

// sqlFlag declares --sql, if the program has named a mirror.
func (a *app) sqlFlag(cmd *cobra.Command, usage string) {
	if a.SQL != nil && cmd.Flags().Lookup("sql") == nil { // or it is the program's own
		cmd.Flags().StringVar(&a.sql, "sql", "", usage)
	}
}

// openMirror sets a.mirror if --sql is given, until the function that it returns is called.
func (a *app) openMirror() (closeMirror func(), err error) {
	if a.sql == "" {
		return func() {}, nil
	}
	if a.mirror, err = a.SQL(a.sql); err != nil {
		return nil, fmt.Errorf("%w: check --sql", err)
	}
	return a.mirror.Close, nil
}

// mirrorStatus is for [api.Config], and nil without a mirror.
func (a *app) mirrorStatus() func() sink.Status {
	if a.mirror == nil {
		return nil
	}
	return a.mirror.Status
}

// followAndMirror is the job's follow, with the mirror beside it if there is one.
func (c *followCommand) followAndMirror(ctx context.Context, s store.Store, o follower.Options) (err error) {
	if c.mirror == nil {
		return c.job.follow(ctx, s, o)
	}
	db := sink.Database{Location: store.Redact(c.db), Former: c.former}
	if db.Reader, err = c.job.reader(s); err != nil {
		return err
	}
	if c.inFolder(s.Engine()) {
		if db.Location, err = filepath.Abs(c.db); err != nil {
			return err
		}
	}
	return c.mirror.Follow(ctx, db, o, func(ctx context.Context, o follower.Options) error { return c.job.follow(ctx, s, o) })
}

// runBoth checks the mirror if --sql is given, and then the database, unless only --sql is.
func (c *verifyCommand) runBoth(ctx context.Context) error {
	if c.sql == "" {
		return c.run(ctx)
	}
	if err := c.verifyMirror(ctx); err != nil || !c.flags.Changed("rpc") {
		return err
	}
	return c.run(ctx)
}

func (c *verifyCommand) verifyMirror(ctx context.Context) error {
	closeMirror, err := c.openMirror()
	if err != nil {
		return err
	}
	defer closeMirror()
	s, err := c.openToRead(ctx)
	if err != nil {
		return err
	}
	defer s.Close()
	j, _, err := c.storedJob(s)
	if err != nil {
		return err
	}
	reader, err := j.reader(s)
	if err != nil {
		return err
	}
	differing := 0
	compared, err := c.mirror.Verify(ctx, reader, func(d sink.Difference) error {
		differing++
		return printJSON(c.stdout, d)
	})
	if differing > 0 { // which holds whatever else went wrong
		extent := ""
		if err != nil {
			extent = "at least "
		}
		return errors.New("the SQL mirror differs from the database at " + compared.At.String() + " in " + extent + count(differing, "row") +
			": to have follow --sql copy again, run in its schema: UPDATE chainfollow_state SET instance = NULL")
	}
	if err != nil {
		return err
	}
	if compared.At != compared.Tip {
		c.log.Warn("the SQL mirror is behind the database", "at", compared.At, "tip", compared.Tip)
	}
	_, err = fmt.Fprintf(c.stdout, "the SQL mirror equals the database at %s, in all of its %s\n", compared.At, count(compared.Rows, "row"))
	return err
}
