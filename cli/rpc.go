package cli

import (
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/chainfollow/chainfollow/chain"
)

// nodeFlags say how to reach the nodes.
type nodeFlags struct {
	urls, headers []string
	rate          float64
	timeout       time.Duration
	maxReply      int64
	switches      map[string]bool
	thorough      bool
	// archive and defaultArchive are set only for the source that is to fill a database.
	archive, defaultArchive string
}

func (n *nodeFlags) declare(f *pflag.FlagSet) {
	f.StringArrayVar(&n.urls, "rpc", nil, "`URL` of a node; repeat it for failover, the preferred node first")
	f.StringArrayVar(&n.headers, "header", nil, "HTTP `header` for every node, as \"Name: value\"; may be repeated")
	f.Float64Var(&n.rate, "rate", 0, "most `requests` a second to each node (default: no cap)")
	f.DurationVar(&n.timeout, "rpc-timeout", 0, "how long a reply may make no progress (default 30s)")
	numberFlag(f, &n.maxReply, "max-reply", 1, 1<<20, "size of the largest reply to accept, in `MiB` (default 128)")
	n.switches = map[string]bool{}
	for _, s := range chain.Switches() {
		if f.Lookup(s.Name) != nil { // the program has a flag of that name, and handles it itself
			continue
		}
		f.BoolFunc(s.Name, s.Kind+": "+s.Usage, func(text string) (err error) {
			if n.switches[s.Name], err = strconv.ParseBool(text); err != nil {
				return wantError("true or false")
			}
			return nil
		})
	}
}

// checkSwitches refuses a switch that no source of the given kind has. While the kind
// is unknown, and so empty, all pass.
func checkSwitches(rpc chain.RPC, kind string) error {
	all := chain.Switches()
	for _, s := range all {
		fits := func(own chain.Switch) bool { return own.Name == s.Name && own.Kind == kind }
		if kind != "" && s.On(rpc) && !slices.ContainsFunc(all, fits) {
			return otherKind(s.Name, s.Kind, kind)
		}
	}
	return nil
}

// nextURL is a comma that starts another URL, as opposed to one within a query.
var nextURL = regexp.MustCompile(`,\s*([a-zA-Z]+://)`)

func (n *nodeFlags) rpc() (chain.RPC, error) {
	rpc := chain.RPC{Header: http.Header{}, Rate: n.rate, Timeout: n.timeout, MaxReply: n.maxReply * mebibyte, Thorough: n.thorough}
	rpc.Archive, rpc.DefaultArchive = n.archive, n.defaultArchive
	for name, on := range n.switches {
		if on {
			rpc.Switches = append(rpc.Switches, name)
		}
	}
	slices.Sort(rpc.Switches)
	rpc.URLs = strings.Fields(nextURL.ReplaceAllString(strings.Join(n.urls, " "), " $1"))
	for _, header := range n.headers {
		name, value, ok := strings.Cut(header, ":")
		if !ok {
			return rpc, errors.New(`--header must be "Name: value"`)
		}
		rpc.Header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	return rpc, nil
}

func (a *app) exampleRPC() string {
	if a.indexers[0].rpc {
		return " --rpc URL"
	}
	return ""
}
