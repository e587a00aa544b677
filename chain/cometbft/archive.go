package cometbft

import (
	"fmt"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/archive"
)

// format names the hash checks, since without them a transaction may have another hash.
func format(cfg Config) archive.Format[Block] {
	return archive.Format[Block]{Name: fmt.Sprint("cometbft 1, hashes checked: ", !cfg.SkipHashChecks), Codec: codeBlock}
}

func codeBlock(c *archive.Coder, b *Block) {
	codeHeader(c, &b.Header)
	archive.Slice(c, &b.Txs, codeTx)
	archive.Slice(c, &b.Events, codeEvent)
}

func codeHeader(c *archive.Coder, h *Header) {
	archive.Int(c, &h.Version.Block)
	archive.Int(c, &h.Version.App)
	archive.String(c, &h.ChainID)
	archive.Int(c, &h.Height)
	archive.Int(c, &h.LastBlockID.Parts.Total)
	for _, hash := range []*chain.Hash{
		&h.LastBlockID.Hash, &h.LastBlockID.Parts.Hash, &h.LastCommitHash, &h.DataHash, &h.ValidatorsHash, &h.NextValidatorsHash,
		&h.ConsensusHash, &h.AppHash, &h.LastResultsHash, &h.EvidenceHash, &h.ProposerAddress,
	} {
		archive.String(c, hash)
	}
	// The time came as this text, so neither way can fail, and it keeps its zone.
	var text []byte
	if !c.Reading() {
		text, _ = h.Time.MarshalText()
	}
	archive.Bytes(c, &text)
	if c.Reading() {
		_ = h.Time.UnmarshalText(text)
	}
}

func codeTx(c *archive.Coder, tx *Tx) {
	archive.String(c, &tx.Hash)
	archive.Bytes(c, &tx.Bytes)
	r := &tx.Result
	archive.Int(c, &r.Code)
	archive.String(c, &r.Codespace)
	archive.Bytes(c, &r.Data)
	archive.String(c, &r.Log)
	archive.String(c, &r.Info)
	archive.Int(c, &r.GasWanted)
	archive.Int(c, &r.GasUsed)
	archive.Slice(c, &r.Events, codeEvent)
}

func codeEvent(c *archive.Coder, e *Event) {
	archive.String(c, &e.Type)
	archive.Slice(c, &e.Attributes, func(c *archive.Coder, a *Attribute) {
		archive.String(c, &a.Key)
		archive.String(c, &a.Value)
		archive.Bool(c, &a.Index)
	})
}

// Of queries only values are kept. An application refuses also when it is in trouble, or
// lacks a service that another node has.
var queries = archive.Questions[Request, []byte]{
	Name:  func(q Request) []byte { return fmt.Appendf(nil, "abci_query %q %x", q.Path, q.Data) },
	Codec: archive.Bytes[[]byte],
}
