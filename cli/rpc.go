package cli

import (
	"errors"
	"net/http"
	"regexp"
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
}

func (n *nodeFlags) declare(f *pflag.FlagSet) {
	f.StringArrayVar(&n.urls, "rpc", nil, "`URL` of a node; repeat it for failover, the preferred node first")
	f.StringArrayVar(&n.headers, "header", nil, "HTTP `header` for every node, as \"Name: value\"; may be repeated")
	f.Float64Var(&n.rate, "rate", 0, "most `requests` a second to each node (default: no cap)")
	f.DurationVar(&n.timeout, "rpc-timeout", 0, "how long a node may be silent during a request (default 30s)")
	numberFlag(f, &n.maxReply, "max-reply", 1, 1<<20, "size of the largest reply to accept, in `MiB` (default 256)")
}

// nextURL is a comma that starts another URL, as opposed to one within a query.
var nextURL = regexp.MustCompile(`,\s*([a-zA-Z]+://)`)

func (n *nodeFlags) rpc() (chain.RPC, error) {
	rpc := chain.RPC{Header: http.Header{}, Rate: n.rate, Timeout: n.timeout, MaxReply: n.maxReply * mebibyte}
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
