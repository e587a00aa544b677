package jsonrpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/coder/websocket"
	"github.com/go-json-experiment/json"
)

// A Subscription asks a node's websocket to announce new blocks.
type Subscription struct {
	// Path is where the websocket is below the endpoint's URL, unless the user
	// gave a URL for it.
	Path   string
	Method string
	Params any
}

// idleTimeouts is the longest silence that a subscription sits out, in timeouts.
const idleTimeouts = 16

// Subscribe implements [chain.Subscriber]: it calls wake for the node's
// confirmation and for each message after it, until ctx ends or the connection
// fails.
//
// A node can answer pings and yet have stopped announcing blocks, so after a
// silence as long as the timeout Subscribe connects afresh. The chain may just be
// idle, so it waits twice as long each time, until a block is announced.
func (c *Client) Subscribe(ctx context.Context, sub Subscription, wake func()) error {
	for patience := c.timeout; ; patience = min(2*patience, idleTimeouts*c.timeout) {
		if err := c.limiter.Wait(ctx); err != nil {
			return err
		}
		confirmed := false
		connection, cancel := context.WithCancel(ctx)
		silence := time.AfterFunc(c.timeout, cancel)
		err := c.listen(connection, sub, func() {
			if confirmed { // so this is an announcement
				patience = c.timeout
			}
			confirmed = true
			silence.Reset(patience)
			wake()
		})
		silent := connection.Err() != nil
		silence.Stop()
		cancel()
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case !silent:
			return fmt.Errorf("websocket: %s", c.Quote(err.Error()))
		case !confirmed:
			return fmt.Errorf("websocket: %w: it sent nothing for %s", ErrSilent, c.timeout)
		}
	}
}

// listen serves one connection. Its error may hold credentials.
func (c *Client) listen(ctx context.Context, sub Subscription, wake func()) error {
	request, err := encode([]Call{{Method: sub.Method, Params: sub.Params}})
	if err != nil {
		return err
	}
	u := cmp.Or(c.socket, c.url.JoinPath(sub.Path))
	//nolint:bodyclose // the connection owns the body
	conn, _, err := websocket.Dial(ctx, u.String(), &websocket.DialOptions{HTTPClient: c.http, HTTPHeader: c.header, Host: c.header.Get("Host")})
	if err != nil {
		return withoutURL(err)
	}
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(c.maxReply)
	if err := conn.Write(ctx, websocket.MessageText, request); err != nil {
		return err
	}
	for {
		_, message, err := conn.Reader(ctx)
		if err != nil {
			return err
		}
		// An error is short, while an announcement may carry all the events of
		// its block, so only the start of a message is decoded.
		var reply struct {
			Error *Error `json:"error"`
		}
		if json.UnmarshalRead(io.LimitReader(message, 4<<10), &reply) == nil && reply.Error != nil {
			return errors.New(reply.Error.Text())
		}
		wake()
		if _, err := io.Copy(io.Discard, message); err != nil {
			return err
		}
	}
}
