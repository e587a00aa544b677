package cli

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// No error in this file repeats a value, since a misplaced one may be a secret.

var (
	plainWord    = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9_.-]{0,23}$`)
	notInVarName = regexp.MustCompile(`[^A-Z0-9]`)
)

// mention quotes what the user typed, if that can be no URL, header or key.
func mention(typed string) string {
	if plainWord.MatchString(typed) {
		return strconv.Quote(typed)
	}
	return "of that name"
}

func unknownCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return root.Help()
	}
	if similar := root.SuggestionsFor(args[0]); len(similar) > 0 {
		return fmt.Errorf("there is no command %s: did you mean %s?", mention(args[0]), alternatives(similar))
	}
	return fmt.Errorf("there is no command %s: see %s --help", mention(args[0]), root.Name())
}

// arguments accepts one argument for each name.
func arguments(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return fmt.Errorf("%s needs %s: see %s --help", cmd.Name(), names[len(args)], cmd.CommandPath())
		case len(args) > len(names):
			return fmt.Errorf("too many arguments: quote a value that has spaces, put each after its flag, and see %s --help", cmd.CommandPath())
		}
		return nil
	}
}

func flagError(cmd *cobra.Command, err error) error {
	if bad, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return fmt.Errorf("--%s %s", bad.GetFlag().Name, expects(bad.GetFlag(), err))
	}
	if _, ok := errors.AsType[*pflag.ValueRequiredError](err); ok {
		return err
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() == "" {
		return fmt.Errorf("%s has no flag %s: see %s --help", cmd.Name(), mention(unknown.GetSpecifiedName()), cmd.CommandPath())
	}
	return fmt.Errorf("a flag is two dashes and its name: see %s --help", cmd.CommandPath())
}

// A wantError says what a flag takes.
type wantError string

func (w wantError) Error() string { return string(w) }

func expects(f *pflag.Flag, err error) string {
	want, ok := errors.AsType[wantError](err)
	switch kind := f.Value.Type(); {
	case ok:
	case strings.HasPrefix(kind, "uint"):
		want = "a whole number, 0 or more"
	case strings.HasPrefix(kind, "int"):
		want = "a whole number"
	case strings.HasPrefix(kind, "float"):
		want = "a number"
	case kind == "duration":
		want = "a duration, such as 30s"
	case kind == "bool":
		want = "true or false"
	default:
		return "cannot have that value: it is " + strings.ReplaceAll(f.Usage, "`", "")
	}
	return "must be " + string(want)
}

// variable returns the name of the environment variable for a flag.
func (p Program) variable(flag string) string {
	return notInVarName.ReplaceAllString(strings.ToUpper(p.Name+"_"+flag), "_")
}

// typedOnly are the flags that are too weighty to be left over in a shell.
var typedOnly = []string{"yes", "to", "help"}

// readEnvironment sets the flags that the command line has not. A flag that can
// be repeated takes a value from each line of its variable.
func (a *app) readEnvironment() (err error) {
	a.flags.VisitAll(func(f *pflag.Flag) {
		if f.Changed || slices.Contains(typedOnly, f.Name) || isQuery(f) {
			return
		}
		for line := range strings.Lines(os.Getenv(a.variable(f.Name))) {
			if line = strings.TrimSpace(line); line != "" && err == nil {
				if failed := a.flags.Set(f.Name, line); failed != nil {
					err = fmt.Errorf("%s %s", a.variable(f.Name), expects(f, failed))
				}
			}
		}
	})
	return err
}

// A parsed is a flag's value that a function reads.
type parsed struct {
	text  string
	parse func(string) error
}

func (p *parsed) String() string { return p.text }
func (p *parsed) Type() string   { return "string" }

func (p *parsed) Set(text string) error {
	p.text = text
	return p.parse(strings.ToLower(strings.TrimSpace(text)))
}

func choiceFlag(cmd *cobra.Command, value *string, name, usage string, choices ...string) {
	cmd.Flags().Var(&parsed{*value, func(text string) error {
		i := slices.IndexFunc(choices, func(c string) bool { return strings.EqualFold(c, text) })
		if i < 0 {
			return wantError(alternatives(choices))
		}
		*value = choices[i]
		return nil
	}}, name, usage+": "+alternatives(choices))
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
}

// numberFlag reads decimal only, where pflag would take 010 for eight.
func numberFlag[N int | int64 | uint64](f *pflag.FlagSet, value *N, name string, least, most N, usage string) {
	f.Var(&parsed{parse: func(text string) error {
		n, err := strconv.ParseUint(text, 10, 64)
		if err != nil || n < uint64(least) || n > uint64(most) {
			return wantError(fmt.Sprintf("a whole number from %d to %d, with no unit", least, most))
		}
		*value = N(n)
		return nil
	}}, name, usage)
}

// A numberOrWord is the value of a flag that takes a number, or one of a few words.
type numberOrWord struct {
	number uint64
	word   string // empty for a number
	given  bool
}

// declare adds the flag. Want says what it takes, for an error.
func (v *numberOrWord) declare(f *pflag.FlagSet, name, usage string, want wantError, words ...string) {
	f.Var(&parsed{parse: func(text string) error {
		number, err := strconv.ParseUint(text, 10, 64)
		switch {
		case err == nil:
			*v = numberOrWord{number: number, given: true}
		case slices.Contains(words, text):
			*v = numberOrWord{word: text, given: true}
		default:
			return want
		}
		return nil
	}}, name, usage)
}

const mebibyte = 1 << 20
