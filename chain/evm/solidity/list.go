package solidity

import (
	"fmt"
	"slices"
	"strings"
)

// ParseList reads any number of signatures, as [Parse] reads one: a line for
// each, a JavaScript array of strings, or a Solidity interface. It skips
// comments and constructors.
func ParseList(text string) ([]Signature, error) {
	p := newParser(text)
	list := p.list()
	if p.err != nil {
		return nil, fmt.Errorf("line %d is not a valid signature: %w", p.line, p.err)
	}
	return list, nil
}

// separators may stand between two signatures.
const separators = "\"'`,;[]}"

func (p *parser) list() (list []Signature) {
	for p.peek() != "" {
		switch word, isCall := p.peek(), p.ahead(1) == "("; {
		case len(word) == 1 && strings.Contains(separators, word):
			p.next()
		case isCall && (word == "constructor" || word == "fallback" || word == "receive"):
			p.signature()
		case isCall:
			list = append(list, p.signature())
		case word == "interface" || word == "library":
			p.skipThrough("{")
		case word == "pragma" || word == "import" || word == "type":
			p.skipThrough(";")
		case word == "struct" || word == "enum":
			p.skipThrough("}")
		default:
			list = append(list, p.signature())
		}
	}
	return list
}

// findDeclarations comes before all else, since a type may be used above its
// declaration.
func (p *parser) findDeclarations() {
	for at := range p.tokens {
		keyword, name, after := p.ahead(at), p.ahead(at+1), p.ahead(at+2)
		declares := (keyword == "struct" || keyword == "enum") && after == "{" || keyword == "type" && after == "is"
		if !declares {
			continue
		}
		if p.declared == nil {
			p.declared = map[string]int{}
		}
		if _, twice := p.declared[name]; twice {
			p.failAt(at, fmt.Errorf("the type %.40q is declared twice: rename one", name))
		}
		p.declared[name] = at
	}
}

// declaredAt reads the declaration at a position, and comes back.
func (p *parser) declaredAt(at int) (t Type) {
	resume := p.at
	defer func() { p.at = resume }()
	p.at = at
	keyword, name := p.next(), p.next()
	p.next()
	switch keyword {
	case "type":
		return p.typ()
	case "enum":
		t, _ = elementary("uint8")
		return t
	}
	var fields []Param
	for p.err == nil && !p.accept("}") {
		fields = append(fields, p.param())
		if !slices.Contains([]string{";", "}"}, p.peek()) {
			p.want(`";"`)
		}
		p.accept(";")
	}
	t = p.tuple(fields)
	t.Struct = name
	return t
}
