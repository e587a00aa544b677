package api

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/cli/internal/points"
	"github.com/chainfollow/chainfollow/follower"
)

// events streams committed changes as server-sent events.
func (h *Handler) events(w http.ResponseWriter, r *http.Request) error {
	points, err := resumePoints(r)
	if err != nil {
		return err
	}
	select {
	case h.streams <- struct{}{}:
		defer h.streams.release()
	default:
		return busy.because("the server has its limit of %d streams open: try again", cap(h.streams))
	}
	if points, err = h.lineage(points); err != nil {
		return err
	}

	ctx, cancel := context.WithCancel(r.Context())
	changes := make(chan follower.Change, 64)
	var (
		watching sync.WaitGroup
		ended    error // may be read once changes is closed
	)
	defer watching.Wait()
	defer cancel()
	watching.Go(func() {
		defer close(changes)
		ended = h.reader.Watch(ctx, points, func(c follower.Change) error {
			select {
			case changes <- c:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	})
	// Until the first change a refusal can still have a status of its own.
	first, ok := <-changes
	if !ok {
		return ended
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no") // or nginx holds events back
	if r.Method == http.MethodHead {
		return nil
	}
	s := stream{w: w, timeout: h.limits.Timeout, trail: chain.NewTrail(points)}
	if s.send(s.event(first), true) && s.relay(ctx, changes, h.limits.Heartbeat) && ctx.Err() == nil {
		s.send(slices.Concat([]byte("event: end\ndata: "), h.explain(r, ended).json(), []byte("\n\n")), true)
	}
	return nil
}

// resumePoints returns the client's recent points, newest first. A browser that
// reconnects repeats its first URL, so the header is the newer of the two.
func resumePoints(r *http.Request) (recent []chain.Point, err error) {
	query, err := parseQuery(r, []param{{name: "from", repeated: true}}, func(string) bool { return false })
	if err != nil {
		return nil, err
	}
	lists := query["from"]
	if id := r.Header.Get("Last-Event-ID"); id != "" {
		lists = []string{id}
	}
	for _, list := range lists {
		for text := range strings.SplitSeq(list, ",") {
			p, ok := points.Parse(text)
			if !ok {
				return nil, BadRequest("%.80q is not a point: write SLOT:HASH, or origin", text)
			}
			if n := len(recent); n > 0 && !below(p, recent[n-1]) {
				return nil, BadRequest("give the points newest first: %s is not below %s", p, recent[n-1])
			}
			recent = append(recent, p)
		}
	}
	return recent, nil
}

func below(p, q chain.Point) bool { return !q.IsOrigin() && (p.IsOrigin() || p.Slot < q.Slot) }

// lineage replaces a client's points by the newest of them that still holds, or
// the tip if it gave none, and that block's ancestors in the window. So the very
// first id can resume after a fork below the points that the client named.
func (h *Handler) lineage(points []chain.Point) ([]chain.Point, error) {
	held, err := h.reader.Points()
	if err != nil {
		return nil, err
	}
	trail := chain.NewTrail(held)
	for _, p := range points {
		if depth, ok := trail.Find(p); ok {
			return held[depth:], nil
		}
	}
	if len(points) == 0 {
		return held, nil
	}
	return points, nil
}

// idDepth is how many blocks back the id of an event reaches.
const idDepth = 512

// A stream writes events to one client.
type stream struct {
	w       http.ResponseWriter
	timeout time.Duration
	trail   chain.Trail // the end of the client's chain
	out     []byte
}

// relay reports whether the client is still there once changes is closed.
func (s *stream) relay(ctx context.Context, changes <-chan follower.Change, heartbeat time.Duration) bool {
	beat := time.NewTicker(heartbeat)
	defer beat.Stop()
	for alive := true; alive; {
		select {
		case c, ok := <-changes:
			if !ok {
				return true
			}
			alive = s.send(s.event(c), len(changes) == 0)
		case <-beat.C:
			alive = s.send([]byte(": alive\n\n"), true)
		case <-ctx.Done():
			return false
		}
	}
	return false
}

func (s *stream) send(text []byte, flush bool) bool {
	control := http.NewResponseController(s.w)
	_ = control.SetWriteDeadline(time.Now().Add(s.timeout)) // a middleware may hide the connection
	_, err := s.w.Write(text)
	if err == nil && flush {
		err = control.Flush()
	}
	// HTTP/2 resets a stream at its deadline, even if nothing is being written.
	_ = control.SetWriteDeadline(time.Time{})
	return err == nil
}

// event returns the text of a change, which is valid until the next call.
func (s *stream) event(c follower.Change) []byte {
	if !chain.Track(&s.trail, c, idDepth) { // a rollback to below the trail
		s.trail = chain.NewTrail([]chain.Point{c.Point()})
	}
	s.trail.Prune(idDepth)

	// The id is all that a browser sends when it reconnects. Its points are ever
	// further apart, so that a few of them find a way back from most forks.
	out := s.out[:0]
	out = append(out, "id: "...)
	for depth := 0; depth < s.trail.Depth(); depth = max(1, 2*depth) {
		out = append(appendPointText(out, s.trail.Below(depth)), ',')
	}
	out = appendPointText(out, s.trail.Oldest())

	if c.IsRollBack {
		out = appendPoint(append(out, "\nevent: rollback\ndata: {\"point\":"...), c.Point())
	} else {
		meta, _ := backend.JSON(c.Body) // strings always have a JSON form
		out = appendPoint(append(out, "\nevent: forward\ndata: {\"point\":"...), c.Point())
		out = append(append(out, `,"parent":"`...), c.Parent.String()...)
		out = append(append(out, `","meta":`...), meta...)
	}
	out = append(out, "}\n\n"...)
	s.out = out
	return out
}
