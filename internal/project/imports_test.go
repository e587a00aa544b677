package project

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/chainfollow/chainfollow/"

// layers lists the folders from the bottom up, as docs/architecture.md does. A package
// imports from its own layer and those before it.
var layers = [][]string{
	{"store", "internal/integer", "internal/pgclient", "internal/project"},
	{"chain"},
	{"internal/core"},
	{"backend"},
	{"rollback"},
	{"follower"},
	{"mirror"},
	{"cli"},
	{"internal/harness", "gen", "laws"},
	{"sim"},
	{"tutorial", "examples", "cmd", "proof"},
}

func layerOf(t *testing.T, dir string) int {
	i := slices.IndexFunc(layers, func(folders []string) bool {
		return slices.ContainsFunc(folders, func(f string) bool { return strings.HasPrefix(dir+"/", f+"/") })
	})
	require.GreaterOrEqual(t, i, 0, "%s is in no layer", dir)
	return i
}

// eachSourceFile calls check for each file of the root module but the tests, with its
// path from the root.
func eachSourceFile(t *testing.T, check func(path string, file *ast.File)) {
	require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		name, _ := filepath.Rel(root, path)
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (name == "e2e" || entry.Name() == "testdata" || name != "." && entry.Name()[0] == '.'):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err == nil {
			check(filepath.ToSlash(name), file)
		}
		return err
	}))
}

func importsOf(file *ast.File) (paths []string) {
	for _, spec := range file.Imports {
		path, _ := strconv.Unquote(spec.Path.Value)
		paths = append(paths, path)
	}
	return paths
}

func TestPackagesImportOnlyFromBelow(t *testing.T) {
	eachSourceFile(t, func(path string, file *ast.File) {
		for _, imported := range importsOf(file) {
			if dir, ours := strings.CutPrefix(imported, module); ours {
				assert.LessOrEqual(t, layerOf(t, dir), layerOf(t, path), "%s imports %s", path, dir)
			}
		}
	})
}

func TestTheRunnerHasNoClockOrGoroutine(t *testing.T) {
	// These files of package follower are the driver and the Reader.
	around := regexp.MustCompile(`^follower/(follow|driver|health|reader|past|watch|tracker)\.go$`)
	runner := regexp.MustCompile(`^(follower|rollback|internal/core/state)/`)
	files := 0
	eachSourceFile(t, func(path string, file *ast.File) {
		if runner.MatchString(path) && !around.MatchString(path) {
			files++
			assert.NotContains(t, importsOf(file), "time", path)
			assertSynchronous(t, path, file)
		}
	})
	assert.Positive(t, files)
}

func TestThePollerHasNoClockOrGoroutine(t *testing.T) {
	files := 0
	eachSourceFile(t, func(path string, file *ast.File) {
		if !strings.HasPrefix(path, "chain/poller") {
			return
		}
		files++
		assertSynchronous(t, path, file)
	})
	assert.Positive(t, files)
}

func assertSynchronous(t *testing.T, path string, file *ast.File) {
	assert.NotContains(t, importsOf(file), "sync", path)
	assert.NotContains(t, importsOf(file), "sync/atomic", path)
	for node := range ast.Preorder(file) {
		_, starts := node.(*ast.GoStmt)
		assert.False(t, starts, "%s starts a goroutine", path)
		if call, ok := node.(*ast.CallExpr); ok {
			assert.NotEqual(t, "time", qualifierOf(call.Fun), "%s calls package time", path)
		}
	}
}

// qualifierOf returns x for x.y, and otherwise nothing.
func qualifierOf(node ast.Node) string {
	if selector, ok := node.(*ast.SelectorExpr); ok {
		if x, ok := selector.X.(*ast.Ident); ok {
			return x.Name
		}
	}
	return ""
}
