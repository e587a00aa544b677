package archive

import (
	"cmp"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/chainfollow/chainfollow/chain"
)

// A Summary says what an archive holds.
type Summary struct {
	Folder string `json:"folder"`
	// Bytes is the size of all its files.
	Bytes int64 `json:"bytes"`
	// Covers are the slots of one chain, below the window, for which it has some answer, in order. No node
	// has been asked to confirm them.
	Covers []Range `json:"covers"`
}

// A Range is the slots from one to another, both included.
type Range struct {
	From uint64 `json:"from"`
	To   uint64 `json:"to"`
}

// Summarize lists the archive's files and opens none.
func (a *Archive) Summarize(id chain.Identity) Summary {
	s := Summary{Folder: a.dir, Covers: []Range{}}
	own := filepath.Join(a.dir, chainFolder(id))
	var ranges []Range
	// Files come and go meanwhile, so what cannot be read is left out. The slash follows a link.
	_ = filepath.WalkDir(a.dir+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return nil
		}
		if info, err := entry.Info(); err == nil {
			s.Bytes += info.Size()
		}
		dir := filepath.Dir(path)
		if seg, ok := parseSegment(filepath.Base(dir), entry.Name()); ok && filepath.Dir(dir) == own && !seg.recent {
			ranges = append(ranges, Range{seg.from, seg.to})
		}
		return nil
	})
	slices.SortFunc(ranges, func(a, b Range) int { return cmp.Compare(a.From, b.From) })
	for _, r := range ranges {
		if n := len(s.Covers); n > 0 && r.From <= s.Covers[n-1].To+1 {
			s.Covers[n-1].To = max(s.Covers[n-1].To, r.To)
		} else {
			s.Covers = append(s.Covers, r)
		}
	}
	return s
}
