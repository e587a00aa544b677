package cometbft

import "google.golang.org/protobuf/encoding/protowire"

// The protobuf fields of Celestia's two envelopes, BlobTx and IndexWrapper.
const (
	innerTxField = 1
	blobsField   = 2 // in an IndexWrapper, where the blobs are
	typeIDField  = 3
)

// withoutEnvelope returns the transaction inside one of Celestia's envelopes, which
// is what that chain hashes, and any other transaction as it is.
func withoutEnvelope(tx []byte) []byte {
	var fields [typeIDField + 1][]byte
	for rest := tx; len(rest) > 0; {
		number, kind, size := protowire.ConsumeField(rest)
		if size < 0 {
			return tx
		}
		if number <= typeIDField && kind == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(rest)
			fields[number], _ = protowire.ConsumeBytes(rest[tagSize:])
		}
		rest = rest[size:]
	}
	if id := string(fields[typeIDField]); id == "INDX" || id == "BLOB" && fields[blobsField] != nil {
		return fields[innerTxField]
	}
	return tx
}
