// Package scaffold writes the module of a new indexer, for `chainfollow init`.
package scaffold

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"go/format"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"text/template"
	"unicode"

	"github.com/chainfollow/chainfollow/backend/events"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/abi"
	"github.com/chainfollow/chainfollow/chain/evm/solidity"
)

// A Module is an indexer with a table and a handler for each event.
type Module struct {
	Contracts []evm.Address
	From      uint64
	Events    []solidity.Signature
	Library   Library
}

// Write makes the folder if need be, and writes the module into it, named after
// the folder. It refuses a folder that has Go files, and changes nothing if it fails.
func (m Module) Write(dir string) error {
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	files, err := m.files(programName(filepath.Base(absolute)))
	if err != nil {
		return err
	}
	if err := checkNoGoFiles(dir); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), content, 0o666))
	}
	if err != nil {
		for name := range files {
			_ = os.Remove(filepath.Join(dir, name)) // it may be the one that was not written
		}
	}
	return err
}

func checkNoGoFiles(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if name := strings.ToLower(entry.Name()); name == "go.mod" || name == "go.sum" || filepath.Ext(name) == ".go" {
			return fmt.Errorf("%s is there already: name a new folder, or one without Go files", filepath.Join(dir, entry.Name()))
		}
	}
	return err
}

var (
	notInName = regexp.MustCompile(`[^a-z0-9]+`)

	goodName = regexp.MustCompile(`^[a-z].{0,63}$`)
	// reservedName matches what the go command gives a meaning at the end of a module's path.
	reservedName = regexp.MustCompile(`^(v\d+|con|prn|aux|nul|com\d|lpt\d|vendor|internal)$`)
)

// programName returns a name for the module, the program and its backend.
func programName(folder string) string {
	name := strings.Trim(notInName.ReplaceAllString(strings.ToLower(folder), "-"), "-")
	if !goodName.MatchString(name) || reservedName.MatchString(name) {
		return "indexer"
	}
	return name
}

//go:embed templates
var templateFiles embed.FS

func (m Module) files(name string) (map[string][]byte, error) {
	source, err := m.source(name)
	if err != nil {
		return nil, err
	}
	files, err := m.Library.moduleFiles(name)
	if err != nil {
		return nil, err
	}
	templates := template.Must(template.ParseFS(templateFiles, "templates/*"))
	for _, file := range []string{"main.go", "events.go", "handlers.go", "laws_test.go"} {
		var text bytes.Buffer
		if err := templates.ExecuteTemplate(&text, file+".tmpl", source); err != nil {
			return nil, err
		}
		if files[file], err = format.Source(text.Bytes()); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
	}
	return files, nil
}

// A source is what the templates fill in.
type source struct {
	Name      string
	Contracts []evm.Address
	From      uint64
	Events    []event
	Tuples    []structType
}

type event struct {
	Name, Signature, TableName string
	Args                       structType
	// These are names in Go.
	Declaration, Row, Table, Handler string
}

func (m Module) source(name string) (source, error) {
	s := source{Name: name, Contracts: m.Contracts, From: m.From}
	// The text of a signature does not have the names of its structs.
	byText := map[string]solidity.Signature{}
	for _, signature := range m.Events {
		parsed, err := abi.ParseEvent[any](signature.String())
		if err != nil {
			return s, err
		}
		byText[parsed.Signature().String()] = signature
	}
	tables, err := events.NameTables(slices.Collect(maps.Keys(byText)))
	if err != nil {
		return s, err
	}
	p := newGoPackage("Indexer", "Origin", "TestLaws")
	// The events' types come first, so that they get the plainest names.
	for _, t := range tables {
		s.Events = append(s.Events, event{Args: structType{Name: p.declare(abi.GoName(t.Event.Signature().Name))}})
	}
	for i, t := range tables {
		signature, goName := byText[t.Event.Signature().String()], s.Events[i].Args.Name
		variable := unexported(goName)
		s.Events[i] = event{
			Name: signature.Name, Signature: signature.String(), TableName: t.Table, Args: p.structOf(goName, signature.Inputs),
			Declaration: p.declare(variable + "Event"), Row: p.declare(goName + "Row"),
			Table: p.declare(variable + "Rows"), Handler: p.declare("on" + goName),
		}
	}
	s.Tuples = p.tuples
	return s, nil
}

// unexported turns "Swap" into "swap", and "URIChanged" into "uriChanged".
func unexported(name string) string {
	end := len(name) - len(strings.TrimLeftFunc(name, unicode.IsUpper))
	if end > 1 && end < len(name) && unicode.IsLower(rune(name[end])) {
		end-- // the last capital starts the next word
	}
	return strings.ToLower(name[:end]) + name[end:]
}

// OwnField returns the name for a field that a row has beside its event's arguments,
// with "_" before it if an argument has that name.
func (s source) OwnField(name string) string {
	for _, e := range s.Events {
		if slices.ContainsFunc(e.Args.Fields, func(f field) bool { return strings.EqualFold(f.Label, name) }) {
			return s.OwnField("_" + name)
		}
	}
	return name
}

// Uses reports whether a field has a type of the package with this name.
func (s source) Uses(pkg string) bool {
	types := slices.Clone(s.Tuples)
	for _, e := range s.Events {
		types = append(types, e.Args)
	}
	return slices.ContainsFunc(types, func(t structType) bool {
		return slices.ContainsFunc(t.Fields, func(f field) bool { return strings.Contains(f.Type, pkg+".") })
	})
}
