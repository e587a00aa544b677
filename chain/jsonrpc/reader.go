package jsonrpc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	// minRate is the bytes a second that a reply must average over each timeout.
	// Any working link is faster.
	minRate = 2 << 10
	// totalTimeouts is how long a whole reply may take, in timeouts: by default an
	// hour, which is enough for the largest at 75 kB/s.
	totalTimeouts = 120
	// A small reply has fewer bytes and values than these.
	smallBytes, smallValues = 2_000_000, 100_000
)

// A replyReader bounds the time and the memory that one reply takes. It counts
// bytes as they are after decompression.
type replyReader struct {
	body    io.Reader
	decoder *jsontext.Decoder // which reads from this reader, or nil

	maxBytes, bytes int64
	listBytes       int64 // the memory that the elements of decoded lists take

	// The timer ends the request when the node has been waited for as long as the
	// timeout. Each time that enough progress has been made, both start from zero.
	timer           *time.Timer
	timeout, waited time.Duration
	progress        int

	tooLarge error // which limit the reply has passed
	broken   error // how the connection failed
}

func newReplyReader(maxBytes int64, timeout time.Duration, giveUp func()) *replyReader {
	return &replyReader{maxBytes: maxBytes, timeout: timeout, timer: time.AfterFunc(timeout, giveUp)}
}

func (r *replyReader) start(body io.Reader) { r.body, r.bytes = body, 0 }

func (r *replyReader) Read(p []byte) (int, error) {
	if r.tooLarge != nil {
		return 0, r.tooLarge
	}
	began := time.Now()
	r.timer.Reset(r.timeout - r.waited)
	n, err := r.body.Read(p[:min(len(p), 1<<20)]) // small steps, for the checks below
	r.timer.Stop()                                // time spent decoding is not the node's
	r.waited += time.Since(began)
	r.progress += n - countSpaces(p[:n])
	if float64(r.progress) >= minRate*r.timeout.Seconds() {
		r.waited, r.progress = 0, 0
	}

	r.bytes += int64(n)
	switch {
	case r.checkSize(r.bytes) != nil:
		return 0, r.tooLarge
	case r.decoder != nil && r.bytes-r.decoder.InputOffset() > r.share(4)+1<<20:
		// The decoder holds a value whole, in a buffer that it keeps doubling.
		r.tooLarge = fmt.Errorf("of %d bytes for one value", r.share(4))
		return 0, r.tooLarge
	case err != io.EOF:
		r.broken = err
	}
	return n, err
}

func (r *replyReader) checkSize(size int64) error {
	if size > r.maxBytes {
		r.tooLarge = fmt.Errorf("of %d bytes", r.maxBytes)
	}
	return r.tooLarge
}

// countSpaces counts JSON's white space, with which a server can keep a reply
// open for ever.
func countSpaces(b []byte) (n int) {
	for _, space := range []byte(" \n\r\t") {
		n += bytes.Count(b, []byte{space})
	}
	return n
}

// share returns one nth of the limit on a reply, or of the default if that is more.
func (r *replyReader) share(n int64) int64 { return max(r.maxBytes, defaultMaxReply) / n }

func (r *replyReader) timedOut() error {
	if r.bytes == 0 {
		return fmt.Errorf("%w: it sent nothing for %s", ErrSilent, r.timeout)
	}
	return fmt.Errorf("%w: its reply advanced by only %d bytes in %s", ErrSilent, r.progress, r.timeout)
}

// buffers holds the *bytes.Buffer values into which the starts of replies are read.
var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// newDecoder returns a decoder of the reply, which uses buffer until it is done.
func (r *replyReader) newDecoder(buffer *bytes.Buffer) (*jsontext.Decoder, error) {
	options := []jsontext.Options{
		// Nodes pass on bytes that contracts chose. Those that are not UTF-8 become
		// U+FFFD, as they do where the node encodes with Go.
		jsontext.AllowInvalidUTF8(true),
		// To find duplicates, the decoder would keep every name of an object.
		jsontext.AllowDuplicateNames(true),
	}
	buffer.Reset()
	n, err := buffer.ReadFrom(io.LimitReader(r, smallBytes))
	if err != nil {
		return nil, err
	}
	// Weighing makes decoding half as slow again, and a small reply can do no harm.
	if n < smallBytes && bytes.Count(buffer.Bytes(), []byte(",")) < smallValues {
		return jsontext.NewDecoder(buffer, options...), nil
	}
	options = append(options, json.WithUnmarshalers(json.UnmarshalFromFunc(r.weigh)))
	r.decoder = jsontext.NewDecoder(io.MultiReader(buffer, r), options...)
	return r.decoder, nil
}

// weigh is called before each value is decoded. The three bytes "{}," can become
// a struct of hundreds, so it refuses lists that take more memory than the reply
// has bytes. Returning ErrUnsupported lets the decoding go on as usual.
func (r *replyReader) weigh(d *jsontext.Decoder, into any) error {
	kind, length := d.StackIndex(d.StackDepth())
	if kind != '[' {
		return errors.ErrUnsupported
	}
	size := int64(reflect.TypeOf(into).Elem().Size())
	r.listBytes += size
	switch {
	case r.listBytes > r.bytes+r.share(8):
		r.tooLarge = errors.New("for lists of nearly empty values")
	case length*size > r.share(2): // a list is copied each time that it grows
		r.tooLarge = fmt.Errorf("of %d bytes for one decoded list", r.share(2))
	default:
		return errors.ErrUnsupported
	}
	return r.tooLarge
}
