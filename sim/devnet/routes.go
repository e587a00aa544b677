package devnet

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/cometbft/cometbft/rpc/core"
	rpcserver "github.com/cometbft/cometbft/rpc/jsonrpc/server"
	rpctypes "github.com/cometbft/cometbft/rpc/jsonrpc/types"
)

// steeringRoutes are the Net's methods over RPC. The first five have
// CometMock's names, parameters and replies.
func (d *Net) steeringRoutes() core.RoutesMap {
	r := steering{d}
	return core.RoutesMap{
		"advance_blocks":            rpcserver.NewRPCFunc(r.advanceBlocks, "num_blocks"),
		"advance_time":              rpcserver.NewRPCFunc(r.advanceTime, "duration_in_seconds"),
		"set_signing_status":        rpcserver.NewRPCFunc(r.setSigningStatus, "private_key_address,status"),
		"cause_double_sign":         rpcserver.NewRPCFunc(r.causeDoubleSign, "private_key_address"),
		"cause_light_client_attack": rpcserver.NewRPCFunc(r.causeLightClientAttack, "private_key_address,misbehaviour_type"),

		"devnet_status":    rpcserver.NewRPCFunc(r.status, ""),
		"fork":             rpcserver.NewRPCFunc(r.fork, "num_blocks,grow,txs"),
		"prune":            rpcserver.NewRPCFunc(r.prune, "height"),
		"set_voting_power": rpcserver.NewRPCFunc(r.setVotingPower, "private_key_address,power"),
	}
}

type steering struct{ net *Net }

type (
	emptyReply struct{}
	timeReply  struct {
		NewTime time.Time `json:"new_time"`
	}
	signingReply struct {
		Signing map[string]bool `json:"new_signing_status_map"`
	}
)

func (r steering) advanceBlocks(call *rpctypes.Context, blocks int) (emptyReply, error) {
	return emptyReply{}, r.net.Advance(call.Context(), blocks)
}

func (r steering) advanceTime(call *rpctypes.Context, seconds *int64) (timeReply, error) {
	if seconds == nil {
		return timeReply{}, errors.New("duration_in_seconds is missing")
	}
	if *seconds < 0 || *seconds > math.MaxInt64/int64(time.Second) {
		return timeReply{}, errJump
	}
	next, err := r.net.AdvanceTime(call.Context(), time.Duration(*seconds)*time.Second)
	return timeReply{next}, err
}

func (r steering) setSigningStatus(call *rpctypes.Context, address, status string) (signingReply, error) {
	up := strings.EqualFold(status, "up")
	if !up && !strings.EqualFold(status, "down") {
		return signingReply{}, fmt.Errorf("unknown status %.40q: use up or down", status)
	}
	err := r.net.SetSigning(call.Context(), address, up)
	reply := signingReply{map[string]bool{}}
	for _, v := range r.net.Status().Validators {
		reply.Signing[v.Address] = v.Signing
	}
	return reply, err
}

func (r steering) causeDoubleSign(call *rpctypes.Context, address string) (emptyReply, error) {
	return emptyReply{}, r.net.DoubleSign(call.Context(), address)
}

func (r steering) causeLightClientAttack(call *rpctypes.Context, address, attack string) (emptyReply, error) {
	return emptyReply{}, r.net.LightClientAttack(call.Context(), address, Attack(attack))
}

func (r steering) status(*rpctypes.Context) (Status, error) { return r.net.Status(), nil }

func (r steering) fork(call *rpctypes.Context, drop int, grow *int, txs [][]byte) (Status, error) {
	if grow == nil {
		grow = new(min(drop+1, maxBlocks))
	}
	return r.statusAfter(r.net.Fork(call.Context(), drop, *grow, txs...))
}

func (r steering) prune(call *rpctypes.Context, height int64) (Status, error) {
	return r.statusAfter(r.net.Prune(call.Context(), height))
}

func (r steering) setVotingPower(call *rpctypes.Context, address string, power *int64) (Status, error) {
	if power == nil {
		return Status{}, errors.New("power is missing: give 0 to take the validator out of the set")
	}
	return r.statusAfter(r.net.SetPower(call.Context(), address, *power))
}

func (r steering) statusAfter(err error) (Status, error) { return r.net.Status(), err }
