package jsonrpc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
)

// maxErrorPage is how much is read of a reply whose status is not 200.
const maxErrorPage = 1 << 20

// post makes one HTTP request, and returns how many of the first calls it
// answered: at least one, unless there is an error.
func (c *Client) post(parent context.Context, calls []Call) (answered int, err error) {
	body, err := encode(calls)
	if err != nil {
		return 0, fmt.Errorf("encode a call of %s: %w", calls[0].Method, err)
	}
	if err := c.limiter.Wait(parent); err != nil {
		<-parent.Done() // the limiter fails early if it foresees the deadline
		return 0, parent.Err()
	}
	ctx, cancel := context.WithTimeout(parent, totalTimeouts*c.timeout)
	defer cancel()
	reply := newReplyReader(c.maxReply, c.timeout, cancel)
	defer reply.timer.Stop()

	answered, err = c.exchange(ctx, body, reply, calls)
	switch {
	case err == nil:
		return answered, nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return 0, fmt.Errorf("%w: its reply had not ended after %s", ErrSilent, totalTimeouts*c.timeout)
	case ctx.Err() != nil:
		c.http.CloseIdleConnections() // whatever silenced this connection has probably hit the others
		return 0, reply.timedOut()
	case reply.tooLarge != nil:
		return 0, fmt.Errorf("%w %w, which --max-reply or RPC.MaxReply raises", ErrTooLarge, reply.tooLarge)
	case reply.broken != nil:
		return 0, fmt.Errorf("the reply was cut short: %s", c.Quote(reply.broken.Error()))
	}
	return 0, err
}

func (c *Client) exchange(ctx context.Context, body []byte, reply *replyReader, calls []Call) (int, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url.String(), bytes.NewReader(body))
	if err != nil {
		return 0, errors.New(c.Quote(withoutURL(err).Error()))
	}
	req.Header, req.Host = c.header.Clone(), c.header.Get("Host")
	// Every call only reads. This entry, which is not sent, lets the transport
	// repeat one if the server has just closed the idle connection.
	req.Header["Idempotency-Key"] = nil
	resp, err := c.http.Do(req)
	if errors.Is(err, io.EOF) {
		return 0, errors.New("the server closed the connection without a reply")
	} else if err != nil {
		return 0, errors.New(c.Quote(withoutURL(err).Error()))
	}
	defer func() { _ = resp.Body.Close() }()
	reply.start(resp.Body)
	if resp.StatusCode == http.StatusOK {
		if err := reply.checkSize(resp.ContentLength); err != nil {
			return 0, err
		}
		return c.answer(reply, resp, calls)
	}

	page, _ := io.ReadAll(io.LimitReader(reply, maxErrorPage)) // the status is the news
	reply.broken = nil
	status := c.statusError(resp, page)
	if status.busy() || status.Code == http.StatusUnauthorized {
		return 0, status
	}
	// Some servers give a JSON-RPC error an HTTP status to match.
	reply.start(bytes.NewReader(page))
	answered, err := c.answer(reply, resp, calls)
	if _, isRPC := errors.AsType[*Error](err); isRPC || err == nil {
		return answered, err
	}
	status.saysBusy = wordings.busy.Match(page)
	if status.mayRefuseBatch() {
		return 0, refusedError{status}
	}
	return 0, status
}

// answer decodes a reply. It counts only the calls before the first that went
// unanswered, so that asking the rest again keeps them in order.
func (c *Client) answer(reply *replyReader, resp *http.Response, calls []Call) (int, error) {
	whole, err := decode(reply, calls)
	if err != nil {
		malformed := fmt.Errorf("%w: %s", ErrMalformed, c.Quote(err.Error()))
		if errors.As(err, new(notRPCError)) {
			return 0, refusedError{malformed}
		}
		return 0, malformed
	}
	for i, call := range calls {
		failure, failed := errors.AsType[*Error](call.Err)
		if failed {
			c.adopt(failure, resp)
		}
		switch {
		case i > 0 && failed && wordings.outOfRoom.MatchString(failure.message):
			calls[i].Err = ErrTooLarge
		case !errors.Is(call.Err, errUnanswered):
			continue
		}
		if i > 0 {
			return i, nil
		}
		if whole == nil {
			return 0, refusedError{fmt.Errorf("%w: %w", ErrMalformed, errUnanswered)}
		}
		c.adopt(whole, resp)
		return 0, refusedError{whole}
	}
	return len(calls), nil
}

func (c *Client) statusError(resp *http.Response, page []byte) *StatusError {
	e := &StatusError{Code: resp.StatusCode, retryAfter: retryAfter(resp.Header)}
	// A gateway's web page says no more than its status does.
	if kind, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type")); kind != "text/html" {
		e.detail = c.Quote(string(page))
	}
	if to, err := resp.Location(); err == nil {
		e.detail = "it redirects to " + c.Quote((&url.URL{Scheme: to.Scheme, Host: to.Host}).String()) + "; give the final URL instead"
	}
	return e
}
