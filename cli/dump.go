package cli

import (
	"context"
	"fmt"
	"io"
	"iter"
	"runtime"
	"slices"
	"sync"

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
		Long: `Each line is {"key": ..., "value": ...}, and all are from one block. The status
command lists the tables, and their indexes as TABLE.INDEX.

Give a bound once for each field of a key. Its first fields alone stand for all
keys that start with them. The flags that pick rows have no variables.`,
		Example: `  $0 dump --db data blocks | head
  $0 dump --db data blocks --from 100 --through 200 --confirmations 6
  $0 dump --db data pools --index by_volume --reverse --limit 10`,
		Args:              arguments("the name of a table"),
		ValidArgsFunction: a.completeTable,
	}
	var q query
	q.declare(cmd.Flags())
	return a.onDatabase(cmd, func(ctx context.Context, args []string) error {
		at, err := q.point(a.flags)
		if err != nil {
			return err
		}
		a.flags = withoutQuery(a.flags)
		return a.read(ctx, func(s store.Store, status follower.Status) error {
			j, _, err := a.storedJob(s)
			if err != nil {
				return err
			}
			reader, err := j.reader(s)
			if err != nil {
				return err
			}
			return reader.ViewAt(at, func(v *backend.View) error {
				tables := backend.WithIndexes(j.schema().Tables)
				i := slices.IndexFunc(tables, func(t backend.AnyTable) bool { return t.Name() == args[0] })
				if i < 0 {
					return fmt.Errorf("there is no table %s: give %s", mention(args[0]), alternatives(tableNames(status)))
				}
				rows, err := q.rows(v, tables[i])
				if err != nil {
					return err
				}
				return dumpRows(ctx, a.stdout, tables[i], rows)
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
	rows  []byte   // each key and then its value
	sizes [][2]int // of those
	lines []byte
	err   error
	done  chan struct{}
}

const chunkBytes = 128 << 10

// add reports whether the chunk is full.
func (c *chunk) add(row backend.RawRow) bool {
	c.rows = append(append(c.rows, row.Key...), row.Value...)
	c.sizes = append(c.sizes, [2]int{len(row.Key), len(row.Value)})
	return len(c.rows)+16*len(c.sizes) >= chunkBytes
}

func (c *chunk) decode(table backend.AnyTable) {
	defer close(c.done)
	appendRow, rest := table.RowAppender(), c.rows
	var line []byte
	for _, size := range c.sizes {
		key, value := rest[:size[0]], rest[size[0]:][:size[1]]
		rest = rest[len(key)+len(value):]
		if line, c.err = appendRow(line[:0], key, value); c.err != nil {
			return
		}
		c.lines = append(appendPrintable(c.lines, line), '\n')
	}
}

// dumpRows decodes on several cores, since that costs far more than reading.
func dumpRows(ctx context.Context, out io.Writer, table backend.AnyTable, rows iter.Seq[backend.RawRow]) error {
	queue := make(chan *chunk, min(2*runtime.GOMAXPROCS(0), 16))
	spare := sync.Pool{New: func() any { return new(chunk) }}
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
			*c = chunk{rows: c.rows[:0], sizes: c.sizes[:0], lines: c.lines[:0]}
			spare.Put(c)
		}
		return ctx.Err()
	})
	send := func(c *chunk) {
		c.done = make(chan struct{})
		select {
		case queue <- c:
			go c.decode(table)
		case <-stopped.Done():
		}
	}
	c := new(chunk)
	for row := range rows {
		if c.add(row) {
			send(c)
			c = spare.Get().(*chunk)
			if stopped.Err() != nil {
				break
			}
		}
	}
	send(c)
	close(queue)
	return writing.Wait()
}
