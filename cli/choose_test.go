package cli_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/cli"
)

// noting returns a backend that stores a note, if a block comes.
func noting(name string, note *string) backend.Backend[string] {
	return backend.New(backend.Schema{Name: name, Tables: backend.Tables(notes)}, func(tx *backend.Tx, _ chain.Block[string]) error {
		notes.Put(tx, 0, name+":"+*note)
		return nil
	})
}

type tapeSource struct{ chain.Source[string] }

func (s tapeSource) Identity(ctx context.Context) (chain.Identity, error) {
	id, err := s.Source.Identity(ctx)
	id.Kind = "tape"
	return id, err
}

func (s tapeSource) Stream(ctx context.Context, req chain.Request, emit func(...chain.Event[string]) error) error {
	req.Chain.Kind = "file"
	return s.Source.Stream(ctx, req, emit)
}

// indexOf returns an index whose backend notes the value of the last of its flags that is given.
func indexOf(kind, name string, flags ...string) cli.Index[string] {
	note := new(string)
	return cli.Index[string]{
		Chain: kind, Name: name, NoRPC: true,
		NewBackend: func(cli.Setup) (backend.Backend[string], error) { return noting(name, note), nil },
		Flags: func(f *pflag.FlagSet) {
			for _, flag := range flags {
				f.StringVar(note, flag, "", "")
			}
		},
		Source: func(s cli.Setup) (chain.Source[string], error) {
			source, err := fileSource(s)
			if kind == "tape" {
				source = tapeSource{source}
			}
			return source, err
		},
	}
}

func programWith(indexers ...cli.Indexer) cli.Program {
	return cli.Program{Name: "many", Engines: engines[1:], Indexers: indexers}
}

func manyBackends() cli.Program {
	plain, nameless := indexOf("file", ""), indexOf("tape", "reel", "speed", "tag")
	plain.NewBackend, plain.Backend = nil, noting("plain", new(string))
	nameless.Name = ""
	return programWith(plain, indexOf("file", "coins", "token", "tag"), indexOf("file", "art", "token", "gallery"), nameless)
}

func TestFlagsChooseTheBackendOfANewDatabase(t *testing.T) {
	growChain(t, "alice")
	for i, test := range []struct{ flags, note string }{
		{"--chain file", "plain:"},
		{"--chain file --backend art", "art:"},
		{"--backend COINS", "coins:"},
		{"--token x", "coins:x"},
		{"--token x --backend art", "art:x"},
		{"--token x --gallery y", "art:y"},
		{"--chain tape --tag x", "reel:x"},
		{"--speed 9", "reel:9"},
	} {
		db := fmt.Sprint(" --db db", i)
		run(t, manyBackends(), 0, "follow --until head "+test.flags+db)
		assert.Contains(t, run(t, manyBackends(), 0, "dump notes"+db), `"`+test.note+`"`, test.flags)
	}
	for flags, says := range map[string]string{
		"":                           "needs --chain, which is file or tape",
		"--tag x":                    "needs --chain, which is file or tape",
		"--backend other":            "--backend must be plain, coins or art",
		"--chain tape --backend art": "the backend art is for chains of kind file, not tape",
		"--backend plain --token x":  "--token is for the backend coins or art, not plain",
		"--chain tape --gallery x":   "--gallery is for chains of kind file, not tape",
	} {
		assert.Contains(t, run(t, manyBackends(), 1, "follow --until head --db none "+flags), says)
		assert.NoDirExists(t, "none")
	}
}

func TestADatabaseChoosesItsOwnBackend(t *testing.T) {
	growChain(t, "alice")
	t.Setenv("MANY_BACKEND", "art")
	run(t, manyBackends(), 0, "follow --until head --db db")
	t.Setenv("MANY_BACKEND", "")
	for _, command := range []string{"follow --until head", "follow --until head --backend art", "verify", "rollback --to origin", "follow --until head --token x"} {
		run(t, manyBackends(), 0, command+" --db db")
	}
	assert.Contains(t, run(t, manyBackends(), 0, "dump notes --db db"), `"art:x"`)

	assert.Contains(t, run(t, manyBackends(), 1, "follow --db db --backend coins"), `--backend contradicts the database, which has the backend "art"`)
	assert.Contains(t, run(t, manyBackends(), 1, "follow --db db --tag x"), "--tag is for the backend coins, not art")
	others := programWith(indexOf("file", "a"), indexOf("file", "b"))
	assert.Contains(t, run(t, others, 1, "dump notes --db db"), `the database has backend "art", which many lacks`)
}

func TestAProgramWithOneBackendForEachChainMayHaveItsOwnBackendFlag(t *testing.T) {
	growChain(t, "alice")
	program := programWith(indexOf("file", "coins", "backend"), indexOf("tape", "reel"))
	run(t, program, 0, "follow --until head --db db --chain file --backend x")
	assert.Contains(t, run(t, program, 0, "dump notes --db db"), `"coins:x"`)
}

func TestIndexersThatCannotBeToldApartAreRefused(t *testing.T) {
	growChain(t, "alice")
	counting, misnamed := indexOf("file", "b"), indexOf("file", "b")
	counting.Flags = func(f *pflag.FlagSet) { f.Int("token", 0, "") }
	misnamed.Name = "c"
	for _, test := range []struct {
		second cli.Index[string]
		says   string
	}{
		{indexOf("", "b"), "needs a Chain"},
		{indexOf("file", "a"), "needs a Name of its own"},
		{indexOf("file", ""), "needs a Name of its own"},
		{counting, "declare --token, with different types"},
		{misnamed, `the Index named "c" has a backend named "b"`},
	} {
		assert.Contains(t, run(t, programWith(indexOf("file", "a", "token"), test.second), 1, "follow --db db --backend c"), test.says)
	}
}
