package evm

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/laws/sourcetest"
)

func TestConformance(t *testing.T) {
	require.NoError(t, sourcetest.Check(t.Context(), sourcetest.Subject[Block]{
		Open: func(_ context.Context, model *sourcetest.Node) (chain.Source[Block], error) {
			return New(serve(t, func(q question) any {
				c, err := model.Answer()
				if err != nil {
					return refusal{Code: -32603, Message: err.Error()}
				}
				return answerFromModel(c, q)
			}).config())
		},
		Data: func(b Block) (data string) {
			for _, log := range b.Logs {
				data += string(log.Data)
			}
			return data
		},
		Prunes: true,
	}))
}

func answerFromModel(c sourcetest.Chain, q question) any {
	gone := refusal{Code: 4444, Message: "pruned history unavailable"}
	if from, to, ok := q.span(); ok {
		if from < c.Earliest() {
			return gone
		}
		var blocks []Block
		for slot := from; slot <= min(to, c.Head().Slot); slot++ {
			b, _ := c.At(slot)
			blocks = append(blocks, fromModel(b))
		}
		return logsJSON(blocks...)
	}
	if n, ok := q.number(); ok {
		b, found := c.At(n)
		switch {
		case !found:
			return nil
		case n < c.Earliest():
			return gone
		}
		return headerJSON(fromModel(b).Header)
	}
	if p, _ := param[logParams](q); p.BlockHash != nil {
		if b, ok := c.ByHash(chain.Hash(p.BlockHash[:])); ok {
			return logsJSON(fromModel(b))
		}
	}
	return branch{fromModel(c.Head())}.answer(q)
}

func fromModel(b sourcetest.Block) Block {
	block := Block{Header: Header{Number: b.Slot}}
	copy(block.Hash[:], b.Hash)
	copy(block.Parent[:], b.Parent)
	if b.Data != "" {
		block.Logs = []Log{{Address: token, Topics: []Word{ping}, Data: Data(b.Data)}}
	}
	return block
}
