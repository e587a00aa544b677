package steps

import (
	"fmt"
	"strings"
	"text/tabwriter"
	"unicode"
)

const (
	shownRows  = 12
	shownRunes = 100
)

// String draws the first rows as a table.
func (ds Differences) String() string {
	var out strings.Builder
	w := tabwriter.NewWriter(&out, 0, 0, 3, ' ', 0)
	fmt.Fprint(w, "table\tkey\twant\tgot")
	for _, d := range ds[:min(len(ds), shownRows)] {
		want, got := fromDifference(d.Want, d.Got)
		fmt.Fprintf(w, "\n%s\t%s\t%s\t%s", d.Table, Clip(d.Key), Clip(want), Clip(got))
	}
	w.Flush()
	if len(ds) > shownRows {
		fmt.Fprintf(&out, "\n… and %d more rows", len(ds)-shownRows)
	}
	return out.String()
}

// fromDifference drops the start of long values, so that where they differ shows.
func fromDifference(a, b string) (string, string) {
	x, y := []rune(a), []rune(b)
	same := 0
	for same < min(len(x), len(y)) && x[same] == y[same] {
		same++
	}
	if same <= shownRunes/2 || max(len(x), len(y)) <= shownRunes {
		return a, b
	}
	same -= shownRunes / 4
	return "…" + string(x[same:]), "…" + string(y[same:])
}

// Clip returns the start of text, with nothing that could steer a terminal.
func Clip(text string) string {
	if runes := []rune(text); len(runes) > shownRunes {
		text = string(runes[:shownRunes]) + "…"
	}
	return Printable(text)
}

// Printable replaces each character that does not print.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}

// PrintableLines is [Printable] for text that is laid out with lines and tabs.
func PrintableLines(text string) string {
	lines := strings.Split(strings.ReplaceAll(text, "\t", "    "), "\n")
	for i, line := range lines {
		lines[i] = Printable(line)
	}
	return strings.Join(lines, "\n")
}

// Indent sets lines off from the text around them.
func Indent(text string) string { return "    " + strings.ReplaceAll(text, "\n", "\n    ") }
