package casefile

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// The limits of a file.
const (
	maxBytes = 4 << 20
	maxDepth = 64
	// maxValues counts every key, value, list and mapping, with aliases expanded,
	// and a long text once for each 64 bytes.
	maxValues = 1_000_000
)

// Read reads a file. Its mistakes are of type [*Error].
func Read(r io.Reader) (File, error) {
	source, err := io.ReadAll(io.LimitReader(r, maxBytes+1))
	if err != nil {
		return File{}, err
	}
	if len(source) > maxBytes {
		return File{}, Errorf(1, "the file is larger than the limit of %d MiB: split it", maxBytes>>20)
	}
	root, err := parse(source)
	if err != nil {
		return File{}, err
	}
	budget := maxValues
	if err := expand(root, 1, &budget); err != nil {
		return File{}, err
	}
	f, err := Decode[File](root)
	if err == nil && len(f.TestCases) == 0 {
		err = Errorf(root.Line, "the file has no case: list them under test_cases")
	}
	return f, err
}

var syntaxError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

// invalid quotes the line, which shows a tab or a space that does not break.
func invalid(source []byte, err error) error {
	parts, lines := syntaxError.FindStringSubmatch(err.Error()), bytes.Split(source, []byte("\n"))
	line, _ := strconv.Atoi(parts[1])
	line = min(max(line, 1), len(lines))
	return Errorf(line, "the file is not valid YAML: %s, at or after %.40q", parts[2], lines[line-1])
}

// parse returns the file's one document that is not empty.
func parse(source []byte) (*yaml.Node, error) {
	var root *yaml.Node
	for documents := yaml.NewDecoder(bytes.NewReader(source)); ; {
		var document yaml.Node
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return &yaml.Node{Kind: yaml.MappingNode, Line: 1}, nil
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, invalid(source, err)
		case isNull(document.Content[0]):
		case root != nil:
			return nil, Errorf(document.Line, "a second document starts here: give it a file of its own")
		default:
			root = document.Content[0]
		}
	}
}

// expand replaces each alias by what it stands for, within the limits.
func expand(n *yaml.Node, depth int, budget *int) error {
	if *budget -= 1 + len(n.Value)/64; *budget < 0 {
		return Errorf(n.Line, "with its aliases expanded, the file has more than the limit of %d values", maxValues)
	}
	if depth > maxDepth {
		return Errorf(n.Line, "values are nested deeper than the limit of %d", maxDepth)
	}
	n.Anchor, n.HeadComment, n.LineComment, n.FootComment = "", "", "", ""
	for i, inner := range n.Content {
		if inner.Kind == yaml.AliasNode {
			n.Content[i] = inner.Alias
		}
		if err := expand(n.Content[i], depth+1, budget); err != nil {
			return err
		}
	}
	return nil
}
