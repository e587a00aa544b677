package evm

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/jsonrpc"
)

// A meaning is what a node may want to say with an error: any of these codes,
// or these words.
type meaning struct {
	codes []int64
	words *regexp.Regexp
}

func wording(words string, codes ...int64) meaning {
	return meaning{codes, regexp.MustCompile("(?i)" + words)}
}

// This table holds every wording that the package knows. Clients share few codes,
// and no such list is ever complete, so it has only what asking in another way
// cannot find out. Any other refusal leads to a shorter range, a shorter list or
// another method.
var (
	noSuchBlock = wording(`unknown block|(block|header).*not found|beyond (the )?current head|after last accepted block`)
	nullRound   = wording(`null round`)
	prunedData  = wording(`prun(ed|ing)|lowest height is|archive.*requir|requir.*archive`, 4444)
	prunedState = wording(`missing trie node|state.*(not available|unavailable)|no state available|failed to load state|BlockOutOfRange`)
	badRequest  = wording(`method not found`, -32601, -32602)
	tooMuchGas  = wording(`gas.*(too high|exceed|greater|cap)|exceed.*gas`)
	callTimeout = wording(`execution aborted|execution timeout`)
	halted      = wording(`revert|out ?of ?gas|(invalid|bad) ?(opcode|instruction|jump|operation)|stack ?(underflow|overflow|limit)|`+
		`return data out of bounds|gas uint64 overflow|write protection|static ?call ?violation|EVM error|VM (execution error|exception)|`+
		`could not be completed due to an exception`, 3, -32015)
	// A stack trace of Nethermind's. No contract chooses the first words of an error.
	crashed = wording(`^(Internal error )?[\w.]+Exception:`)
)

// in reports whether err is a node's error with this meaning.
func (m meaning) in(err error) bool {
	e, ok := errors.AsType[*jsonrpc.Error](err)
	return ok && (slices.Contains(m.codes, e.Code) || m.words.MatchString(e.Text()))
}

// means is like in, but takes a rate limit for nothing else, whatever its words.
func means(err error, m meaning) bool { return !busy(err) && m.in(err) }

// halts reports whether err says that the EVM has stopped a contract. A node's own crash
// can have the same words, as in "InvalidOperationException".
func halts(err error) bool { return halted.in(err) && !crashed.in(err) }

func busy(err error) bool { return errors.Is(err, chain.ErrBusy) }

// lags reports whether err shows a node that lacks a block, or has another.
func lags(err error) bool { return errors.Is(err, chain.ErrNotReady) || means(err, noSuchBlock) }

// refused reports whether the node turned a call down for a reason that asking in
// another way may get around.
func refused(err error) bool {
	if status, ok := errors.AsType[*jsonrpc.StatusError](err); ok {
		return slices.Contains([]int{
			http.StatusBadRequest, http.StatusForbidden, http.StatusMethodNotAllowed, http.StatusRequestTimeout,
			http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity, http.StatusNotImplemented, http.StatusGatewayTimeout,
		}, status.Code)
	}
	_, fromNode := errors.AsType[*jsonrpc.Error](err)
	return fromNode && !busy(err) && !lags(err) && !means(err, prunedData) || errors.Is(err, chain.ErrTooLarge)
}

// A mismatchError says how two answers cannot both be of one chain. Near the
// head that is usually a reorg, so the poller asks again.
type mismatchError string

func mismatch(format string, args ...any) error { return mismatchError(fmt.Sprintf(format, args...)) }

func (e mismatchError) Error() string { return string(e) }
func (e mismatchError) Unwrap() error { return chain.ErrNotReady }

var (
	// errShort is an answer that another has shown to be incomplete.
	errShort = errors.New("the node left logs out of its answer")
	// errNoReceipts is a block whose header shows more than the node can produce.
	errNoReceipts = mismatch("the node lacks receipts and logs that the header shows: it is late with them, or has pruned them")
)
