package chain

import (
	"net/http"
	"time"
)

// RPC says how a source reaches its nodes. Only URLs is required.
type RPC struct {
	// URLs are endpoints of one chain, the preferred one first. Their
	// credentials, paths and queries never reach a log, an error or a database.
	URLs []string
	// Header is sent with each request, for authentication.
	Header http.Header
	// Rate caps the requests per second to each endpoint. Zero is no cap.
	Rate float64
	// MaxReply is the most bytes that one reply may hold. Zero is 128 MiB.
	MaxReply int64
	// Timeout is how long a reply may make no progress. The whole of it may take 120
	// times as long. Zero is 30 seconds.
	Timeout time.Duration
	// Transport, if set, makes the requests in place of the client's own: for a client
	// certificate, say, or a node in memory.
	Transport http.RoundTripper
	// Switches names those of the source's own switches that are on.
	Switches []string
	// Thorough makes the source ask in ways that a node cannot cut short, however
	// slow those are. It is for checking a database that was built the quick way.
	// Such a source uses no archive.
	Thorough bool
	// Archive is a folder in which the source keeps what the nodes have said about old
	// blocks, so that a later sync need not ask again. See package archive.
	Archive string
	// DefaultArchive stands in for an empty Archive, but only for a source that keeps
	// an archive by default, as that of EVM chains does.
	DefaultArchive string
}

// ArchiveFolder returns the folder that a source is to use, or "" for none. A source
// that keeps an archive by default passes true, and may then get DefaultArchive.
func (r RPC) ArchiveFolder(byDefault bool) string {
	switch {
	case r.Thorough:
		return ""
	case r.Archive == "" && byDefault:
		return r.DefaultArchive
	}
	return r.Archive
}
