package scaffold

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
)

const library = "github.com/chainfollow/chainfollow"

// A Library says where a module gets chainfollow from. The zero Library leaves
// it to the go command, which takes the latest release.
type Library struct {
	// Version is one that the go command can download.
	Version string
	// Checkout is a folder with the source, and comes before Version.
	Checkout string
}

// OwnLibrary returns the chainfollow that this program was built from, since the
// generated code is written for that. A checkout's commit may not be published.
func OwnLibrary() Library {
	var built debug.Module
	if info, ok := debug.ReadBuildInfo(); ok {
		built = info.Main
	}
	if checkout := ownCheckout(); checkout != "" && built.Sum == "" {
		return Library{Checkout: checkout}
	}
	if version := strings.TrimSuffix(built.Version, "+dirty"); strings.HasPrefix(version, "v") {
		return Library{Version: version}
	}
	return Library{}
}

// ownCheckout returns the folder that this program was compiled in, if it is
// still there.
func ownCheckout() string {
	_, file, _, _ := runtime.Caller(0)
	root, _ := strings.CutSuffix(file, "/cmd/chainfollow/internal/scaffold/module.go")
	goMod, err := os.ReadFile(filepath.Join(root, "go.mod"))
	if err != nil || !filepath.IsAbs(root) || !strings.HasPrefix(string(goMod), "module "+library) {
		return ""
	}
	return root
}

// moduleFiles returns go.mod, and go.sum if there is one to start from.
func (l Library) moduleFiles(name string) (map[string][]byte, error) {
	goMod := fmt.Appendf(nil, "module example.com/%s\n\ngo 1.26.0\n", name)
	if l.Checkout == "" {
		if l.Version != "" {
			goMod = fmt.Appendf(goMod, "\nrequire %s %s\n", library, l.Version)
		}
		return map[string][]byte{"go.mod": goMod}, nil
	}
	goMod = fmt.Appendf(goMod, "\nrequire %s v0.0.0\n\nreplace %[1]s => %q\n", library, l.Checkout)
	goSum, err := os.ReadFile(filepath.Join(l.Checkout, "go.sum"))
	return map[string][]byte{"go.mod": goMod, "go.sum": goSum}, err
}
