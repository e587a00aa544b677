package evm

// These save an allocation for each field of each row that dump writes.

// AppendText implements [encoding.TextAppender].
func (a Address) AppendText(dst []byte) ([]byte, error) { return appendHex(dst, a[:]), nil }

// AppendText implements [encoding.TextAppender].
func (w Word) AppendText(dst []byte) ([]byte, error) { return appendHex(dst, w[:]), nil }

// AppendText implements [encoding.TextAppender].
func (d Data) AppendText(dst []byte) ([]byte, error) { return appendHex(dst, d), nil }
