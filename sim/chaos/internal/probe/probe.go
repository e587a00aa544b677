// Package probe asks a follower or a CometBFT node which blocks it has. It makes
// GET requests only, for routes that change nothing.
package probe

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/chainfollow/chainfollow/chain"
)

const (
	timeout  = 10 * time.Second
	maxReply = 1 << 20
)

// A redirect could lead to a route that does change something.
var client = http.Client{
	Timeout:       timeout,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// An Endpoint is for one goroutine at a time. Of its URL, errors hold only the host.
type Endpoint struct {
	url    *url.URL
	isNode bool // known after Tip
}

// New takes an http, https or tcp URL.
func New(address string) (*Endpoint, error) {
	u, err := url.Parse(strings.TrimSpace(address))
	if err == nil && u.Scheme == "tcp" {
		u.Scheme = "http"
	}
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("it is not a URL such as http://localhost:26657")
	}
	return &Endpoint{url: u}, nil
}

// Host names the endpoint without its credentials, path and query.
func (e *Endpoint) Host() string { return e.url.Host }

// A point has the slot of a follower's reply or the height of a node's. Either
// may be a string.
type point struct {
	Slot json.Number `json:"slot"`
	Hash chain.Hash  `json:"hash"`
}

func (p point) parse() (chain.Point, error) {
	slot, err := strconv.ParseUint(cmp.Or(p.Slot.String(), "0"), 10, 64)
	if err != nil {
		return chain.Point{}, errStrange
	}
	return chain.Point{Slot: slot, Hash: p.Hash}, nil
}

var errStrange = errors.New("it answers as neither a follower nor a CometBFT node")

// Tip returns the newest block, or the origin.
func (e *Endpoint) Tip(ctx context.Context) (chain.Point, error) {
	var status struct {
		Tip    point
		Phase  string
		Result struct {
			Sync struct {
				Height json.Number `json:"latest_block_height"`
				Hash   chain.Hash  `json:"latest_block_hash"`
			} `json:"sync_info"`
		}
	}
	if err := e.get(ctx, "status", nil, &status); err != nil {
		return chain.Point{}, err
	}
	switch node := status.Result.Sync; {
	case node.Height != "":
		e.isNode = true
		return point{node.Height, node.Hash}.parse()
	case status.Phase != "":
		e.isNode = false
		return status.Tip.parse()
	}
	return chain.Point{}, errStrange
}

// At returns the last block at or below a slot, if the endpoint still knows it.
// Call Tip first.
func (e *Endpoint) At(ctx context.Context, slot uint64) (chain.Point, error) {
	height := strconv.FormatUint(slot, 10)
	if !e.isNode {
		var read struct{ Point point }
		if err := e.get(ctx, "tables", url.Values{"at": {height}}, &read); err != nil {
			return chain.Point{}, err
		}
		return read.Point.parse()
	}
	var reply struct {
		Result struct {
			Metas []struct {
				ID     point `json:"block_id"`
				Header struct{ Height string }
			} `json:"block_metas"`
		}
	}
	if err := e.get(ctx, "blockchain", url.Values{"minHeight": {height}, "maxHeight": {height}}, &reply); err != nil {
		return chain.Point{}, err
	}
	if metas := reply.Result.Metas; len(metas) == 1 && metas[0].Header.Height == height {
		return chain.Point{Slot: slot, Hash: metas[0].ID.Hash}, nil
	}
	return chain.Point{}, fmt.Errorf("it has no block %d", slot)
}

func (e *Endpoint) get(ctx context.Context, route string, query url.Values, reply any) error {
	u := e.url.JoinPath(route)
	u.RawQuery = strings.Trim(u.RawQuery+"&"+query.Encode(), "&")
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return withoutURL(err)
	}
	response, err := client.Do(request)
	if err != nil {
		return withoutURL(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("it answers /%s with status %d", route, response.StatusCode)
	}
	if json.NewDecoder(io.LimitReader(response.Body, maxReply)).Decode(reply) != nil {
		return errStrange
	}
	return nil
}

func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}
