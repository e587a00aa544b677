package cli

import (
	"context"
	"fmt"
	"io"
	"iter"
	"runtime"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store"
)

func (a *app) dump() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dump TABLE",
		Short: "Print a table as JSON Lines, in key order",
		Long: `Each line is {"key": ..., "value": ...}, and all are from one commit. The status
command lists the tables.`,
		Example:           "  $0 dump --db data blocks | head",
		Args:              arguments("the name of a table"),
		ValidArgsFunction: a.completeTable,
	}
	return a.onDatabase(cmd, func(ctx context.Context, args []string) error {
		return a.read(ctx, func(s store.Store, status follower.Status) error {
			j, _, err := a.storedJob(s)
			if err != nil {
				return err
			}
			reader, err := j.reader(s)
			if err != nil {
				return err
			}
			return reader.View(func(v *backend.View) error {
				tables := j.schema().Tables
				i := slices.IndexFunc(tables, func(t backend.AnyTable) bool { return t.Name() == args[0] })
				if i < 0 {
					return fmt.Errorf("there is no table %s: give %s", mention(args[0]), alternatives(tableNames(status)))
				}
				return dumpRows(ctx, a.stdout, tables[i], tables[i].RawRows(v, store.Range{}))
			})
		})
	})
}

func (a *app) completeTable(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if a.flags = cmd.Flags(); len(args) == 0 && a.readEnvironment() == nil {
		_ = a.read(cmd.Context(), func(_ store.Store, status follower.Status) error { // with no database, no names
			names = tableNames(status)
			return nil
		})
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// A chunk is rows that one goroutine turns into lines.
type chunk struct {
	rows  [][2][]byte
	lines []byte
	err   error
	done  chan struct{}
}

const chunkBytes = 128 << 10

func (c *chunk) decode(table backend.AnyTable) {
	defer close(c.done)
	c.lines = make([]byte, 0, 4*chunkBytes)
	for _, raw := range c.rows {
		row, err := table.Row(raw[0], raw[1])
		if c.err = err; err != nil {
			return
		}
		c.lines = appendPrintable(append(c.lines, `{"key":`...), row.Key)
		c.lines = appendPrintable(append(c.lines, `,"value":`...), row.Value)
		c.lines = append(c.lines, "}\n"...)
	}
}

// dumpRows decodes on several cores, since that costs far more than reading.
func dumpRows(ctx context.Context, out io.Writer, table backend.AnyTable, rows iter.Seq2[[]byte, []byte]) error {
	queue := make(chan *chunk, min(runtime.GOMAXPROCS(0), 16))
	writing, stopped := errgroup.WithContext(ctx)
	writing.Go(func() error {
		for c := range queue {
			<-c.done
			if _, err := out.Write(c.lines); err != nil {
				return err
			}
			if c.err != nil {
				return c.err
			}
		}
		return ctx.Err()
	})
	var batch [][2][]byte
	send := func() {
		c := &chunk{rows: batch, done: make(chan struct{})}
		select {
		case queue <- c:
			go c.decode(table)
		case <-stopped.Done():
		}
	}
	size := 0
	for key, value := range rows {
		batch = append(batch, [2][]byte{key, value})
		if size += len(key) + len(value) + 48; size >= chunkBytes {
			if send(); stopped.Err() != nil {
				break
			}
			batch, size = make([][2][]byte, 0, len(batch)), 0
		}
	}
	if stopped.Err() == nil {
		send()
	}
	close(queue)
	return writing.Wait()
}
