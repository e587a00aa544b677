package cli_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/archive"
	"github.com/chainfollow/chainfollow/cli"
	"github.com/chainfollow/chainfollow/cli/api"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/pebble"
	"github.com/chainfollow/chainfollow/store/rocksdb"
)

var engines = []store.Engine{rocksdb.Engine(), pebble.Engine()}

// ledgerProgram is the program that the scripts run. It has a source, flags, a
// route and a command of its own.
func ledgerProgram() cli.Program {
	if os.Getenv("WITH_INDEX") != "" {
		backend.NewIndex(balances, "by_worth", backend.Int64, func(_ string, worth int64) int64 { return worth })
	}
	var currency, filter string
	return cli.Program{
		Name:    "ledger",
		Version: "v1.2.3",
		Engines: engines,
		Indexers: []cli.Indexer{cli.Index[string]{
			Flags: func(f *pflag.FlagSet) {
				f.StringVar(&currency, "currency", "gold", "what balances are in")
				f.StringVar(&filter, "filter", "", "what the source says that it leaves in a block")
			},
			NewBackend: func(s cli.Setup) (backend.Backend[string], error) {
				if !s.Given("currency") && s.Stored.Backend.Name != "" {
					currency = s.Stored.Backend.Settings
				}
				return ledger{currency}, nil
			},
			Source: func(s cli.Setup) (chain.Source[string], error) {
				if s.RPC.URLs[0] != "file" {
					return nil, &url.Error{Op: "Get", URL: s.RPC.URLs[0], Err: errors.New("no such node")}
				}
				if !s.Given("filter") {
					filter = s.Stored.Chain.Filter
				}
				node := fileNode{start: s.From, filter: filter, careful: careful.On(s.RPC) || s.RPC.Thorough}
				options := chain.PollOptions{Interval: 10 * time.Millisecond}
				if folder := s.RPC.ArchiveFolder(os.Getenv("ARCHIVE_BY_DEFAULT") != ""); folder != "" {
					format := archive.Format[string]{Name: "names", Codec: archive.String[string]}
					return archive.Poll(archive.Open(folder), format, options, headerNode{node}), nil
				}
				return chain.Poll[string](options, node), nil
			},
			Routes: []api.Route{api.Value("/worth/{name}", "A balance", func(v *backend.View, r *api.Request) (int64, error) {
				n, _ := balances.Get(v, r.Param("name"))
				return n, nil
			})},
		}},
		Commands: []*cobra.Command{
			{Use: "greet", Run: func(cmd *cobra.Command, _ []string) { fmt.Fprintln(cmd.OutOrStdout(), "hello") }},
			{Use: "audit", RunE: audit},
		},
	}
}

// audit is a job that is never done.
func audit(cmd *cobra.Command, _ []string) (err error) {
	for ; err == nil; err = cmp.Or(err, cmd.Context().Err()) {
		_, err = fmt.Fprintln(cmd.OutOrStdout(), "so far, so good")
	}
	return err
}

var (
	careful = chain.DeclareSwitch("file", "careful", "ask so that the node hides no name")
	_       = chain.DeclareSwitch("tape", "rewind", "a switch of another kind of chain")
)

var (
	balances = backend.NewTable("balances", backend.String, backend.Int64)
	notes    = backend.NewTable("notes", backend.Uint64, backend.String)
)

// A ledger pays one coin to whoever a block names. Some names do more.
type ledger struct{ currency string }

func (l ledger) Schema() backend.Schema {
	return backend.Schema{Name: "ledger", Version: 1, Settings: l.currency, Sparse: true, Tables: backend.Tables(balances, notes)}
}

func (ledger) Genesis(_ context.Context, tx *backend.Tx) error {
	balances.Put(tx, "mint", 1000)
	return nil
}

// misleading are errors of a backend that would mean something else from a source,
// a store or standard output.
var misleading = map[string]error{
	"locked": store.ErrLocked,
	"fork":   &chain.DeepForkError{MayResync: true},
	"pruned": &chain.PrunedError{Slot: 1, Lowest: 7},
	"pipe":   &fs.PathError{Op: "write", Path: "queue", Err: syscall.EPIPE},
}

func (ledger) Apply(tx *backend.Tx, b chain.Block[string]) error {
	switch name, reason, _ := strings.Cut(b.Body, ":"); name {
	case "":
		return nil
	case "fail":
		return cmp.Or(misleading[reason], errors.New(reason))
	case "exit":
		runtime.Goexit()
	case "gate": // waits for as long as there is a file of that name
		for _, err := os.Stat(b.Body); err == nil; _, err = os.Stat(b.Body) {
			fmt.Fprintln(os.Stderr, "at the gate")
			time.Sleep(50 * time.Millisecond)
		}
		if reason == "fail" {
			return errors.New("no way through")
		}
	case "many":
		for i := range uint64(20_000) {
			notes.Put(tx, b.Slot<<32+i, "one of many notes")
		}
	case "big":
		noise := make([]byte, 256<<10)
		rand.Read(noise)
		notes.Put(tx, b.Slot, string(noise))
	}
	balances.Update(tx, b.Body, func(n int64) int64 { return n + 1 })
	return nil
}

// A chainFile is a chain that a script can change. Its first block has slot 1.
type chainFile struct {
	ID         string
	Earliest   uint64
	FinalBelow uint64
	Blocks     []chain.Fetched[string]
}

const chainPath = "chain.json"

func readChain(path string) (c chainFile, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return c, err
	}
	if json.Unmarshal(text, &c) != nil { // any other text is how the node fails
		return c, errors.New(string(text))
	}
	return c, nil
}

func (c *chainFile) head() (h chain.Header) {
	if len(c.Blocks) > 0 {
		h = c.Blocks[len(c.Blocks)-1].Header
	}
	return h
}

func (c *chainFile) grow(body string) {
	parent := c.head()
	hash := sha256.Sum256([]byte(string(parent.Hash) + body))
	header := chain.Header{Slot: parent.Slot + 1, Height: parent.Slot + 1, Hash: chain.Hash(hash[:8]), Parent: parent.Hash}
	c.Blocks = append(c.Blocks, chain.Fetched[string]{Header: header, Body: body})
}

// A fileNode leaves out the name "hidden", unless it is asked carefully.
type fileNode struct {
	start   uint64
	filter  string
	careful bool
}

func (n fileNode) Identity(context.Context) (chain.Identity, error) {
	c, err := readChain(chainPath)
	return chain.Identity{Kind: "file", ID: c.ID, Start: n.start, Filter: n.filter}, err
}

func (fileNode) Status(context.Context) (chain.Status, error) {
	c, err := readChain(chainPath)
	return chain.Status{Head: c.head().Point(), First: 1, Earliest: c.Earliest, FinalBelow: c.FinalBelow}, err
}

func (n fileNode) Fetch(_ context.Context, span chain.Span) (run chain.Run[string], err error) {
	c, err := readChain(chainPath)
	if span.From < c.Earliest {
		return run, &chain.PrunedError{Slot: span.From, Lowest: c.Earliest}
	}
	for _, b := range c.Blocks {
		if b.Body == "hidden" && !n.careful {
			b.Body = ""
		}
		if b.Slot == span.From || b.Slot == span.To || span.From < b.Slot && b.Slot < span.To && (b.Body != "" || !span.Sparse) {
			run.Blocks = append(run.Blocks, b)
		}
	}
	return run, err
}

// A headerNode can confirm an archive. It keeps the headers of the blocks that it prunes.
type headerNode struct{ fileNode }

func (headerNode) Header(_ context.Context, slot uint64) (chain.Header, error) {
	c, err := readChain(chainPath)
	if err != nil || slot > c.head().Slot {
		return chain.Header{}, cmp.Or(err, chain.ErrNotReady)
	}
	return c.Blocks[max(slot, 1)-1].Header, nil
}
