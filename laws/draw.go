package laws

import (
	"fmt"
	"slices"
	"strings"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/harness/casefile"
	"github.com/chainfollow/chainfollow/internal/harness/steps"
)

// abridge leaves out the middle of a long run of similar lines. The scenario file has all.
func abridge(lines []string, what string) []string {
	const head, tail = 3, 5
	if len(lines) <= head+tail+2 {
		return lines
	}
	gap := fmt.Sprintf("… %d more %s", len(lines)-head-tail, what)
	return slices.Concat(lines[:head], []string{gap}, lines[len(lines)-tail:])
}

// list numbers the steps.
func list[B any](all []steps.Step[B]) string {
	var lines, run []string
	for i, s := range all {
		run = append(run, fmt.Sprintf("%*d. %s", len(fmt.Sprint(len(all))), i+1, s))
		if i+1 == len(all) || all[i+1].Kind != s.Kind || all[i+1].Restored != s.Restored || all[i+1].Fail != s.Fail {
			lines, run = append(lines, abridge(run, "steps of this kind")...), nil
		}
	}
	return strings.Join(shorten(lines), "\n")
}

// shorten keeps the two ends of what would not fit on a screen.
func shorten(lines []string) []string {
	const end = 20
	if len(lines) <= 2*end+2 {
		return lines
	}
	return slices.Concat(lines[:end], []string{fmt.Sprintf("… %d more lines", len(lines)-2*end)}, lines[len(lines)-end:])
}

func blockLine(p chain.Point, body string) string { return steps.Name(p) + "  " + steps.Clip(body) }

// drawChain draws blocks that have no fork, given their lines.
func drawChain(blocks []string) string {
	return "Blocks:\n" + steps.Indent(strings.Join(abridge(blocks, "blocks"), "\n"))
}

// drawTree draws the blocks that the steps met. A block's last child stays in its column,
// so that only the branches that were left move to the right.
func drawTree[B any](all []steps.Step[B], bodies casefile.Bodies[B]) string {
	children, m := map[chain.Point][]chain.Block[B]{}, steps.Model[B]{}
	for _, s := range all {
		known := func(b chain.Block[B]) bool { return b.Point() == s.Point() }
		if s.Kind == steps.Forward && !slices.ContainsFunc(children[m.Tip()], known) {
			children[m.Tip()] = append(children[m.Tip()], s.Block)
		}
		m.Do(s)
	}
	take := func(parent chain.Point) []chain.Block[B] {
		defer delete(children, parent) // hashes of the user's own may form a loop
		return children[parent]
	}
	lines := []string{"origin"}
	var draw func(siblings []chain.Block[B], margin string)
	draw = func(siblings []chain.Block[B], margin string) {
		for i := range siblings {
			twig, below := "├─ ", "│  "
			switch last := i == len(siblings)-1; {
			case last && margin == "": // below the origin
				twig, below = "└─ ", "   "
			case last:
				twig, below = "", ""
			}
			var run []string
			next := siblings[i : i+1]
			for ; len(next) == 1; next = take(next[0].Point()) {
				run = append(run, blockLine(next[0].Point(), bodies.Line(next[0])))
			}
			for _, line := range abridge(run, "blocks") {
				lines, twig = append(lines, margin+twig+line), below
			}
			draw(next, margin+below)
		}
	}
	draw(take(chain.Point{}), "")
	return strings.Join(shorten(lines), "\n")
}
