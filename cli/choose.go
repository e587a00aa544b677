package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// indexers are those of a Program, or some of them, in its order.
type indexers []indexer

func (all indexers) where(keep func(indexer) bool) indexers {
	return slices.DeleteFunc(slices.Clone(all), func(x indexer) bool { return !keep(x) })
}

// ofKind returns all of them for no kind.
func (all indexers) ofKind(kind string) indexers {
	return all.where(func(x indexer) bool { return kind == "" || x.chain == kind })
}

func (all indexers) named(name string) indexers {
	return all.where(func(x indexer) bool { return x.name == name })
}

func (all indexers) withFlag(name string) indexers {
	return all.where(func(x indexer) bool { return x.flags.Lookup(name) != nil })
}

func (all indexers) kinds() []string { return all.distinct(func(x indexer) string { return x.chain }) }
func (all indexers) names() []string { return all.distinct(func(x indexer) string { return x.name }) }

func (all indexers) distinct(field func(indexer) string) (values []string) {
	for _, x := range all {
		if value := field(x); value != "" && !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	return values
}

// describeIndexers checks the Program, and fills a.indexers and a.ownFlags.
func (a *app) describeIndexers() error {
	if a.Name == "" || len(a.Engines) == 0 || len(a.Indexers) == 0 {
		return errors.New("a Program needs a Name, an engine and an indexer")
	}
	a.ownFlags = pflag.NewFlagSet("", pflag.ContinueOnError)
	for _, index := range a.Indexers {
		x, err := index.describe()
		if err != nil {
			return err
		}
		if len(a.Indexers) > 1 && x.chain == "" {
			return errors.New("each of a Program's several indexers needs a Chain")
		}
		for _, other := range a.indexers.ofKind(x.chain) {
			if x.name == "" || other.name == "" || x.name == other.name {
				return fmt.Errorf("each of a Program's indexers for chain %q needs a Name of its own", x.chain)
			}
		}
		x.flags.VisitAll(func(f *pflag.Flag) { err = cmp.Or(err, a.addOwnFlag(x.flags, f)) })
		if err != nil {
			return err
		}
		a.indexers = append(a.indexers, x)
	}
	return nil
}

// addOwnFlag adds a flag of an indexer's set. Several may declare one, and all get its value.
func (a *app) addOwnFlag(set *pflag.FlagSet, f *pflag.Flag) error {
	switch earlier := a.ownFlags.Lookup(f.Name); {
	case earlier == nil:
		a.ownFlags.AddFlag(f)
	case earlier.Value.Type() != f.Value.Type():
		return fmt.Errorf("two of a Program's indexers declare --%s, with different types", f.Name)
	default:
		earlier.Value = sharedValue{earlier.Value, func(text string) error { return set.Set(f.Name, text) }}
	}
	return nil
}

type sharedValue struct {
	pflag.Value
	also func(text string) error
}

func (v sharedValue) Set(text string) error { return cmp.Or(v.Value.Set(text), v.also(text)) }

// choiceFlags adds --chain and --backend, where the Program leaves a choice.
func (a *app) choiceFlags(cmd *cobra.Command) {
	kinds := a.indexers.kinds()
	if len(a.indexers) > 1 {
		choiceFlag(cmd, &a.kind, "chain", "`kind` of chain, for a new database", kinds...)
	}
	if len(a.indexers) > max(len(kinds), 1) {
		choiceFlag(cmd, &a.backend, "backend", "`name` of a new database's backend, by default the first for its chain", a.indexers.names()...)
	}
}

// choose returns the indexer of a database, or of a new one, and refuses the flags of others.
func (a *app) choose(s Setup) (x indexer, err error) {
	switch {
	case len(a.indexers) == 1:
		return a.indexers[0], nil
	case s.Stored.Backend.Name == "":
		x, err = a.chooseByFlags()
	default:
		x, err = a.chooseByDatabase(s)
	}
	if err != nil {
		return x, err
	}
	for _, flag := range a.givenOwnFlags() {
		switch owners := a.indexers.withFlag(flag); {
		case x.flags.Lookup(flag) != nil:
		case len(owners.ofKind(x.chain)) == 0:
			return x, otherKind(flag, alternatives(owners.kinds()), x.chain)
		default:
			return x, fmt.Errorf("--%s is for the backend %s, not %s: leave it out", flag, alternatives(owners.ofKind(x.chain).names()), x.name)
		}
	}
	return x, nil
}

func (a *app) givenOwnFlags() (names []string) {
	a.ownFlags.VisitAll(func(f *pflag.Flag) {
		if f.Changed {
			names = append(names, f.Name)
		}
	})
	return names
}

// chooseByFlags takes the first indexer that fits --chain, --backend and the
// indexers' own flags, as long as those leave no doubt about the kind of chain.
func (a *app) chooseByFlags() (indexer, error) {
	fitting := a.indexers.ofKind(a.kind)
	if a.backend != "" {
		if fitting = fitting.named(a.backend); len(fitting) == 0 {
			return indexer{}, fmt.Errorf("the backend %s is for chains of kind %s, not %s: leave out --chain or --backend",
				a.backend, alternatives(a.indexers.named(a.backend).kinds()), a.kind)
		}
	}
	for _, flag := range a.givenOwnFlags() {
		if owners := fitting.withFlag(flag); len(owners) > 0 {
			fitting = owners
		}
	}
	if kinds := fitting.kinds(); len(kinds) > 1 {
		return indexer{}, fmt.Errorf("a new database needs --chain, which is %s", alternatives(kinds))
	}
	return fitting[0], nil
}

func (a *app) chooseByDatabase(s Setup) (indexer, error) {
	name := s.Stored.Backend.Name
	if a.backend != "" && a.backend != name {
		return indexer{}, contradiction("backend", fmt.Sprintf("has the backend %q", name))
	}
	// A database that was stopped before its first block may know only its backend.
	kind := cmp.Or(s.Stored.Chain.Kind, a.kind)
	fitting := a.indexers.ofKind(kind)
	if named := fitting.named(name); len(named) > 0 {
		return named[0], nil
	}
	for _, x := range fitting.named("") {
		if kind != "" {
			return x, nil // the only one of its kind
		}
		if j, err := x.build(s); err == nil && j.schema().Name == name {
			return x, nil
		}
	}
	return indexer{}, fmt.Errorf("the database has backend %q, which %s lacks: use the program that made it", name, a.Name)
}
