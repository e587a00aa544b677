package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/tutorial/audit"
	"github.com/chainfollow/chainfollow/tutorial/balances"
)

type narrator struct{ out io.Writer }

func (n narrator) say(format string, args ...any) { fmt.Fprintf(n.out, format+"\n", args...) }

func (n narrator) row(label string, items ...string) {
	n.say("  %-16s %s", label, cmp.Or(strings.Join(items, ", "), "none"))
}

func (n narrator) span(label string, slots []uint64) {
	if len(slots) == 1 {
		n.row(label, fmt.Sprint("block ", slots[0]))
	} else if len(slots) > 1 {
		n.row(label, fmt.Sprintf("blocks %d to %d", slots[0], slots[len(slots)-1]))
	}
}

// show prints what the follower has committed.
func (n narrator) show(r *follower.Runner[body]) error {
	history, err := r.History()
	if err != nil {
		return err
	}
	var points []string
	for _, e := range history {
		text := fmt.Sprint(e.Point.Slot)
		for _, name := range []string{"flagged", "noted"} {
			if e.Meta[name] != "0" {
				text += fmt.Sprintf(" (%s %s)", e.Meta[name], name)
			}
		}
		points = append(points, text)
	}
	return r.View(func(v *backend.View) error {
		var accounts, flags, notes []string
		for account, balance := range balances.Table.Scan(v).All() {
			accounts = append(accounts, fmt.Sprint(account, " ", balance))
		}
		for account, slot := range audit.Flags.Scan(v).All() {
			flags = append(flags, fmt.Sprint(account, " since block ", slot))
		}
		for at, t := range audit.Notes.Scan(v).All() {
			notes = append(notes, fmt.Sprintf("%s sent %s %d in block %d", t.From, t.To, t.Amount, at.Slot))
		}
		n.say("")
		n.row("tip", v.Point().String(), string(r.Phase()))
		n.row("rollback points", points...)
		n.row("balances", accounts...)
		n.row("flags", flags...)
		n.row("notes", notes...)
		return nil
	})
}
