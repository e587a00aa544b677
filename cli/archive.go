package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/chainfollow/chainfollow/chain/archive"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store"
)

// An archiveFlag is --archive: a folder, or off, or neither.
type archiveFlag struct {
	named string
	off   bool
}

func (a *archiveFlag) declare(f *pflag.FlagSet, usage string) {
	f.Var(&parsed{parse: func(text string) error {
		if text == "" || anyURL.MatchString(text) {
			return wantError("a folder, or off")
		}
		*a = archiveFlag{named: text}
		if strings.EqualFold(text, "off") {
			*a = archiveFlag{off: true}
		}
		return nil
	}}, "archive", usage)
}

func (c *followCommand) archiveFlags() *pflag.FlagSet {
	f := pflag.NewFlagSet("", pflag.ContinueOnError)
	c.archive.declare(f, "`folder` that keeps what nodes said about old blocks, or \"off\" (default: for an EVM chain, one in the database's folder)")
	f.BoolVar(&c.rebuild, "rebuild", false, "if the backend or the filter is not the database's, wipe its rows and sync again from the archive")
	return f
}

// archiveIn returns where a database keeps its own archive, and "" if it is no folder.
func archiveIn(db string) string {
	if anyURL.MatchString(db) {
		return ""
	}
	return filepath.Join(db, store.ArchiveFolder)
}

// byDefault returns the archive of a source that keeps one unasked.
func (a archiveFlag) byDefault(db string) string {
	if a.off {
		return ""
	}
	return archiveIn(db)
}

// check refuses a folder that can never serve. Any other failure to write is a warning.
func (a archiveFlag) check(db string) error {
	if a.named == "" {
		return nil
	}
	if info, err := os.Stat(a.named); err == nil && !info.IsDir() {
		return errors.New("--archive names a file: name a folder, or off")
	}
	// Without a working directory, the database does not open either.
	folder, _ := filepath.Abs(db)
	named, _ := filepath.Abs(a.named)
	within, err := filepath.Rel(folder, named)
	if archiveIn(db) != "" && err == nil && filepath.IsLocal(within) && within != store.ArchiveFolder {
		return fmt.Errorf("--archive is in the database's folder, where only %s may be: name that, or a folder outside", store.ArchiveFolder)
	}
	return nil
}

// connectWithArchive is connect for the source that is to fill the database. Those that
// only explore the chain have no archive, so they leave no trace.
func (c *followCommand) connectWithArchive(stored follower.Identity, start uint64) (job, error) {
	c.node.archive, c.node.defaultArchive = c.archive.named, c.archive.byDefault(c.db)
	defer func() { c.node.archive, c.node.defaultArchive = "", "" }()
	return c.connect(stored, start)
}

func removeArchiveIn(db string) error {
	if err := os.RemoveAll(archiveIn(db)); err != nil {
		return fmt.Errorf("the database is empty, but its archive is left: %w", err)
	}
	return nil
}

// summary returns nil if there is no archive to speak of.
func (a archiveFlag) summary(db string, status follower.Status) *archive.Summary {
	folder := cmp.Or(a.named, a.byDefault(db))
	if _, err := os.Stat(folder); err != nil && a.named == "" {
		return nil
	}
	return new(archive.Open(folder).Summarize(status.Chain))
}

func describeArchive(s *archive.Summary) string {
	const mostRanges = 4
	if s == nil {
		return ""
	}
	var ranges []string
	for _, r := range s.Covers[:min(len(s.Covers), mostRanges)] {
		ranges = append(ranges, fmt.Sprint(r.From, " to ", r.To))
	}
	covers := "slots " + strings.Join(ranges, ", ")
	switch more := len(s.Covers) - len(ranges); {
	case len(ranges) == 0:
		covers = "no slots below the window"
	case more > 0:
		covers += fmt.Sprintf(" and %d more ranges", more)
	}
	return fmt.Sprintf("%s, %s in %s", covers, humanize.IBytes(uint64(s.Bytes)), s.Folder)
}
