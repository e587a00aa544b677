package scenario_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/sim/scenario"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/pebble"
	"github.com/chainfollow/chainfollow/store/postgres"
	"github.com/chainfollow/chainfollow/store/postgres/pgtest"
	"github.com/chainfollow/chainfollow/store/rocksdb"
	"github.com/chainfollow/chainfollow/tutorial/audit"
	"github.com/chainfollow/chainfollow/tutorial/balances"
	"github.com/chainfollow/chainfollow/tutorial/registry"
)

func backendsOn(engine store.Engine, url string) []scenario.AnySuite {
	return []scenario.AnySuite{
		scenario.For(balances.New()).OnURL(engine, url),
		scenario.For(backend.Compose(balances.New(), audit.New())).OnURL(engine, url),
		scenario.For(registry.New()).OnURL(engine, url),
	}
}

var backends = backendsOn(store.Engine{}, "")

func TestFork(t *testing.T) { scenario.Check(t, "testdata/fork.yaml", scenario.For(balances.New())) }

func TestSamplesOnEveryEngine(t *testing.T) {
	t.Run("memory", func(t *testing.T) { scenario.Check(t, "testdata/*.yaml", backends...) })
	t.Run("pebble", func(t *testing.T) { scenario.Check(t, "testdata/*.yaml", backendsOn(pebble.Engine(), "")...) })
	t.Run("postgres", func(t *testing.T) {
		scenario.Check(t, "testdata/*.yaml", backendsOn(postgres.Engine(), pgtest.Start(t).Location())...)
	})
	if rocksdb.Available {
		t.Run("rocksdb", func(t *testing.T) { scenario.Check(t, "testdata/*.yaml", backendsOn(rocksdb.Engine(), "")...) })
	}
}

func TestDatabaseThatHoldsAStateIsLeftAlone(t *testing.T) {
	url := pgtest.Start(t).Location()
	s, err := postgres.Open(url)
	require.NoError(t, err)
	defer s.Close()
	_, err = follower.Open(t.Context(), s, registry.New(), follower.Config{})
	require.NoError(t, err)

	err = scenario.Run(t.Context(), "testdata/fork.yaml", backendsOn(postgres.Engine(), url)...)
	require.ErrorContains(t, err, "holds a state, which a test would wipe")
	status, err := follower.Inspect(s)
	require.NoError(t, err)
	assert.Equal(t, "registry", status.Backend.Name)
}

func save(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "case.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func run(t *testing.T, text string) error {
	return scenario.Run(t.Context(), save(t, text), backends...)
}

// expectations returns the scalars that state what a file expects.
func expectations(n *yaml.Node, within, isRow bool) (found []*yaml.Node) {
	if n.Kind == yaml.ScalarNode && within {
		return []*yaml.Node{n}
	}
	for i, inner := range n.Content {
		if n.Kind != yaml.MappingNode {
			found = append(found, expectations(inner, within, isRow)...)
			continue
		}
		switch key := n.Content[i&^1].Value; {
		case i%2 == 0 && !isRow, key == "slot":
		case key == "tables":
			for j := 1; j < len(inner.Content); j += 2 {
				found = append(found, expectations(inner.Content[j], true, true)...)
			}
		default:
			found = append(found, expectations(inner, within || key == "expect" || key == "results" || key == "refused", isRow)...)
		}
	}
	return found
}

func TestSamplesFailWhenAnyExpectedValueIsChanged(t *testing.T) {
	for name, count := range map[string]int{"fork": 29, "registry": 14, "faults": 26} {
		text, err := os.ReadFile("testdata/" + name + ".yaml")
		require.NoError(t, err)
		var root yaml.Node
		require.NoError(t, yaml.Unmarshal(text, &root))
		rewritten := func() string {
			text, err := yaml.Marshal(&root)
			require.NoError(t, err)
			return string(text)
		}
		require.NoError(t, run(t, rewritten()))
		values := expectations(&root, false, false)
		assert.Len(t, values, count, name)
		for _, n := range values {
			was := *n
			n.Tag, n.Value = "", map[string]string{"too-deep": "not-held", "not-held": "too-deep", "origin": "0"}[was.Value]
			if number, err := strconv.Atoi(was.Value); err == nil {
				n.Value = fmt.Sprint(number + 100)
			} else if n.Value == "" {
				n.Value = was.Value + "x"
			}
			assert.Error(t, run(t, rewritten()), "%s:%d: %s for %s", name, n.Line, n.Value, was.Value)
			*n = was
		}
	}
}

// withSteps returns a file whose first step is at line 5.
func withSteps(steps ...string) string {
	return "backend: balances+audit\ntest_cases:\n  - config: {window: 1}\n    steps:\n      - " + strings.Join(steps, "\n      - ") + "\n"
}

func TestMistakesHaveALineAndACause(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 10))
	}
	const pay = "forward: {slot: 1, body: [{from: a, to: b, amount: 5}]}"
	for _, c := range [][2]string{
		{"", ":1: the file has no case"},
		{"backend: balances\ntest_cases: []", ":1: the file has no case"},
		{"title: x\ntestcase: []", `:2: unknown key "testcase": the keys here are title, summary, backend, test_cases`},
		{"title: x\ntitle: y", `:2: the key "title" is there twice`},
		{"- a", ":1: want a mapping, not a list"},
		{"a: b\n\tc: d", ":2: the file is not valid YAML"},
		{"test_cases:\n\t- name: x", `:2: the file is not valid YAML: found character that cannot start any token, at or after "\t- name: x"`},
		{"title: x\n---\ntitle: y", ":2: a second document"},
		{"test_cases: [{steps: [crash]}]\nbackend: nope", `:2: backend is "nope", and must be one of: balances, balances+audit, registry`},
		{"backend: balances\ntest_cases:\n  - name: idle", ":3: the case has no steps"},
		{"backend: balances\ntest_cases:\n  - steps: [crash]\n    config: {window: 0}", ":4: the window is 0 blocks"},
		{"backend: balances\ntest_cases:\n  - results:\n      states:\n        - {slot: 1}", ":5: slot 1 is above the final tip"},
		{"backend: balances\ntest_cases:\n  - results:\n      states:\n        - {counts: {}}", ":5: a state needs a slot"},
		{withSteps("explode"), `:5: unknown key "explode": the keys here are forward, advance,`},
		{withSteps("{crash: {}, reset: {}}"), ":5: a step has one action"},
		{withSteps("forward"), `:5: the step needs the key "slot"`},
		{withSteps("forward: {slot: -1}"), ":5: -1 is out of the range of uint64"},
		{withSteps("forward: {slot: one}"), `:5: want a whole number, not "one"`},
		{withSteps("forward: {slot: 1, restore: 2}"), `:5: want true or false, not "2"`},
		{withSteps("crash", "forward: {slot: 1, body: [{form: a}]}"), `:6: unknown key "form": the keys here are from, to, amount`},
		{withSteps("forward: {slot: 1, body: {from: a}}"), ":5: want a list, not a mapping"},
		{withSteps("forward: {slot: 1, body: [{amount: 1.5}]}"), `:5: want a whole number, not "1.5"`},
		{withSteps(pay, pay), ":6: slot 1 is not above the tip"},
		{withSteps(pay, "rollback: {to: 0}"), ":6: the chain has no block at slot 0"},
		{withSteps(pay, "rollback: {to: origin, refused: too-deep}"), ":6: the rollback was not refused"},
		{withSteps(pay, "rollback: {to: 1, refused: maybe}"), `:6: refused is "maybe", and must be too-deep or not-held`},
		{withSteps("advance: {to: 3}", "rollback: {to: 1}"), "it is deeper than the rollback window"},
		{withSteps("forward: {slot: 1, fail: {commit: 2}}"), ":5: the step has no commit 2 to fail"},
		{withSteps("forward: {slot: 1, empty: true, body: [{to: b, amount: 1}]}"), "changes the state"},
		{withSteps("expect: {tip: }"), ":5: tip has no value"},
		{withSteps(pay, "expect: {tip: 2}"), ":6: the tip is 1, not 2"},
		{withSteps("expect: {counts: {balance: 0}}"), `:5: the backend has no table "balance": its tables are balances, flags, notes`},
		{withSteps("expect: {tables: {balances: }}"), ":5: want a mapping, not nothing"},
		{withSteps("expect: {keys: {notes: [1]}}"), ":5: a key of table notes is written ["},
		{withSteps(pay, "expect: {keys: {balances: [a, b, a]}}"), ":6: the key a is there twice"},
		{withSteps(pay, "expect: {tables: {balances: {a: -4, c: 5}}}"), `:6: table balances is not as expected
    table      key   want       got
    balances   "a"   -4         -5
    balances   "b"   (absent)   5
    balances   c     5          (absent)`},
		{withSteps("advance: {to: 18446744073709551615}"), ":5: the file has more than the limit of 250000 steps"},
		{"backend: balances\ntest_cases:\n  - steps: [crash]\n    config: {memory: 1000000000}", ":4: memory is a number of bytes, from 1 to"},
		{strings.Repeat("#", 4<<20+1), ":1: the file is larger than the limit of 4 MiB"},
		{"title: " + strings.Repeat("[", 100) + strings.Repeat("]", 100), ":1: values are nested deeper than the limit of 64"},
		{"title: &a [*a]", ":1: values are nested deeper"},
		{bomb, "more than the limit of 1000000 values"},
	} {
		err := run(t, c[0])
		if assert.ErrorContains(t, err, c[1]) {
			assert.Regexp(t, `^\S+case.yaml:\d+: `, err.Error())
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	sample, err := os.ReadFile("testdata/fork.yaml")
	require.NoError(t, err)
	text, wide := string(sample), []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(text)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, variant := range map[string]string{
		"CRLF and BOM": "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"UTF-16":       string(wide),
		"no title":     strings.Replace(text, " Forks", "", 1),
		"markers":      "---\n" + text + "---\n",
		"letter case":  strings.NewReplacer("test_cases", "TestCases", "forward", "Forward", "too-deep", "TOO_DEEP", "- restart", "- Restart:").Replace(text),
		"numbers":      strings.NewReplacer("slot: 10", "slot: 010", "amount: 5", `amount: "5"`).Replace(text),
		"aliases":      strings.Replace(strings.Replace(text, "tables: {balances: {a: -5, b: 5}}", "tables: &nine {balances: {b: 5, a: -5}}", 1), "{balances: {a: -5, b: 5}}", "*nine", 1),
	} {
		assert.NoError(t, run(t, variant), name)
	}
}

func TestCommand(t *testing.T) {
	command := func(args ...string) (stdout, stderr string, err error) {
		var out, logs strings.Builder
		cmd := scenario.Command([]store.Engine{pebble.Engine(), postgres.Engine()}, backends...)
		cmd.SilenceUsage, cmd.SilenceErrors = true, true
		cmd.SetArgs(append([]string{}, args...))
		cmd.SetOut(&out)
		cmd.SetErr(&logs)
		err = cmd.ExecuteContext(t.Context())
		return out.String(), logs.String(), err
	}
	out, logs, err := command("testdata/fork.yaml", "--engine", "Pebble", "--dump", "--log-level", "debug")
	require.NoError(t, err)
	assert.Regexp(t, `^ok    testdata/fork.yaml: a fork of depth two.*\n    9 [0-9a-f]{64} \[\{from: a, to: b, amount: 5\}\]\n    10 .*\nok `, out)
	assert.Contains(t, logs, `msg="took a step"`)

	out, logs, err = command(save(t, withSteps("expect: {tip: 1}")), "testdata/fork.yaml")
	require.EqualError(t, err, "1 of 3 cases failed")
	assert.Regexp(t, `^FAIL  .*: the case at line 3\n    .*case.yaml:5: the tip is origin, not 1\nok `, out)
	assert.Empty(t, logs)

	for want, args := range map[string][]string{
		"needs a FILE":                 nil,
		"no such file":                 {"testdata/fork.yaml", "missing.yaml"},
		"memory, pebble, postgres":     {"testdata/fork.yaml", "--engine", "bolt"},
		"needs the URL":                {"testdata/fork.yaml", "--engine", "postgres"},
		"memory engine takes no URL":   {"testdata/fork.yaml", "--url", "postgres://"},
		"--log-level must be debug, i": {"testdata/fork.yaml", "--log-level", "loud"},
	} {
		out, _, err := command(args...)
		assert.ErrorContains(t, err, want)
		assert.Empty(t, out)
	}
}

// A recorder stands in for a test that is to fail.
type recorder struct {
	*testing.T
	errors *[]string
}

func (r recorder) Error(args ...any) { *r.errors = append(*r.errors, fmt.Sprint(args...)) }

func (r recorder) Run(_ string, f func(recorder)) bool {
	f(r)
	return true
}

func TestFailuresFailTheTest(t *testing.T) {
	var errors []string
	for _, pattern := range []string{"testdata/*.yml", save(t, ""), save(t, withSteps("expect: {tip: 1}"))} {
		scenario.Check(recorder{t, &errors}, pattern, backends...)
	}
	assert.Regexp(t, `^no file matches .*\n.*has no case.*\n.*the tip is origin, not 1$`, strings.Join(errors, "\n"))
}

// An echo is a body whose errors repeat the file's text.
type echo struct{}

func (*echo) UnmarshalText(text []byte) error { return fmt.Errorf("no such thing as %s", text) }

func TestAFileCannotSteerTheTerminal(t *testing.T) {
	b := backend.New(backend.Schema{Name: "echo"}, func(*backend.Tx, chain.Block[echo]) error { return nil })
	err := scenario.Run(t.Context(), save(t, `test_cases: [{steps: [forward: {slot: 1, body: "\e[2J"}]}]`), scenario.For(b))
	require.ErrorContains(t, err, "no such thing as \ufffd[2J")
}

func TestEndlessSiblingsAreRefused(t *testing.T) {
	var forks []string
	for i := range 5000 {
		forks = append(forks, fmt.Sprintf("forward: {slot: %d}", i), "rollback: {to: origin}")
	}
	require.ErrorContains(t, run(t, withSteps(forks...)), "more than the limit")
}
