package solidity

import (
	"errors"
	"fmt"
	"slices"
)

// Parse reads one signature, in any of the forms that Solidity and its tools use:
//
//	event Transfer(address indexed from, address indexed to, uint value);
//	Transfer(indexed address,indexed address,uint256)
//	Transfer(address,address,uint256)
//	function slot((uint8 a, bytes b)[] calldata c) external view returns (int24 tick)
//	balanceOf(address)(uint256)
//
// The structs that it names may be declared before it.
func Parse(text string) (Signature, error) {
	p := newParser(text)
	list := p.list()
	if p.err == nil && len(list) != 1 {
		p.err = fmt.Errorf("want one signature, such as Transfer(address,address,uint256), not %d", len(list))
	}
	if p.err != nil {
		return Signature{}, fmt.Errorf("signature %.200q: %w", text, p.err)
	}
	return list[0], nil
}

// ParseType reads a type, such as "uint" or "(address to, bytes data)[]".
func ParseType(text string) (Type, error) {
	p := newParser(text)
	t := p.typ()
	if p.peek() != "" {
		p.want("the end")
	}
	if p.err != nil {
		return Type{}, fmt.Errorf("type %.200q: %w", text, p.err)
	}
	return t, nil
}

type parser struct {
	cursor
	// declared gives, for the name of each struct, enum and value type, the
	// position of the keyword that declares it.
	declared map[string]int
	depth    int
	types    int // how many were read, counting a struct's fields at each use
}

const maxTypes = 200_000

func newParser(text string) *parser {
	p := &parser{cursor: cursor{tokens: tokenize(text)}}
	p.findDeclarations()
	return p
}

var (
	locations         = []string{"memory", "calldata", "storage"}
	functionModifiers = []string{"external", "public", "view", "pure", "payable", "nonpayable", "constant", "virtual", "override"}
)

func isModifier(word string) bool {
	return word == "indexed" || word == "payable" || slices.Contains(locations, word)
}

func (p *parser) signature() (s Signature) {
	if k := Keyword(p.peek()); (k == Event || k == Function || k == Error) && p.ahead(1) != "(" {
		s.Keyword = Keyword(p.next())
	}
	s.Name = p.name()
	s.Inputs = p.params()
	s.Anonymous = p.accept("anonymous")
	isFunction := p.skipFunctionModifiers()
	if p.accept("returns") || p.peek() == "(" {
		s.Outputs, isFunction = p.params(), true
	}
	switch {
	case s.Keyword != Unstated:
	case isFunction:
		s.Keyword = Function
	case s.Topics() != 1 || s.Anonymous:
		s.Keyword = Event
	}
	if err := s.check(); err != nil {
		p.fail(err)
	}
	return s
}

// skipFunctionModifiers reports whether there were any.
func (p *parser) skipFunctionModifiers() bool {
	start := p.at
	// In a list, such a word may also be the name of the next line's function.
	for slices.Contains(functionModifiers, p.peek()) && (!p.startsLine() || p.ahead(1) != "(") {
		if p.next() == "override" && p.peek() == "(" {
			p.skipThrough(")")
		}
	}
	return p.at > start
}

func (p *parser) params() (params []Param) {
	p.expect("(")
	for p.err == nil && !p.accept(")") {
		if len(params) > 0 && !p.accept(",") {
			p.want(`"," or ")"`)
		}
		params = append(params, p.param())
	}
	return params
}

func (p *parser) param() (param Param) {
	param.Indexed = p.accept("indexed")
	param.Type = p.typ()
	for afterLocation := false; isName(p.peek()) && param.Name == ""; {
		word := p.next()
		isLast := !isName(p.peek())
		switch {
		case !isModifier(word) || afterLocation && isLast:
			param.Name = word
		case word == "indexed":
			param.Indexed = true
		}
		afterLocation = slices.Contains(locations, word)
	}
	// "f(address uint256)" has lost a comma, and would hash as "f(address)".
	if _, isType := elementary(param.Name); isType && !p.afterLocation() {
		p.fail(fmt.Errorf("want a comma before %s, which is a type and no name", param.Name))
	}
	return param
}

// afterLocation reports whether a location precedes the token that was taken last.
func (p *parser) afterLocation() bool { return slices.Contains(locations, p.tokens[p.at-2].text) }

func (p *parser) typ() (t Type) {
	p.depth++
	defer func() { p.depth-- }()
	p.types++
	switch {
	case p.depth > maxDepth:
		p.fail(errTooDeep)
	case p.types > maxTypes:
		p.fail(fmt.Errorf("there are more than %d types", maxTypes))
	case p.accept("tuple") || p.peek() == "(":
		t = p.tuple(p.params())
	case isName(p.peek()):
		t = p.namedType()
	default:
		p.want("a type")
	}
	return p.arraysOf(t)
}

func (p *parser) tuple(fields []Param) Type {
	t, err := tupleOf(fields)
	if err != nil {
		p.fail(err)
	}
	return t
}

func tupleOf(fields []Param) (Type, error) {
	t := Type{Kind: Tuple, Fields: fields}
	switch {
	case len(fields) == 0:
		return t, errors.New("a tuple has no fields")
	case slices.ContainsFunc(fields, func(f Param) bool { return f.Indexed }):
		return t, errors.New("a tuple's field cannot be indexed, only the whole tuple")
	case t.MinSize() > maxSize:
		return t, errTooLarge
	}
	return t, nil
}

var errTooLarge = fmt.Errorf("a type takes more than %d bytes", maxSize)

func (p *parser) namedType() Type {
	name := p.next()
	for p.accept(".") { // the contract or library that declares it
		name = p.name()
	}
	if at, ok := p.declared[name]; ok {
		return p.declaredAt(at)
	}
	t, ok := elementary(name)
	if !ok {
		p.fail(fmt.Errorf("%.40q is not a type (write a contract as address, an enum as uint8, and a struct as its fields in parentheses)", name))
	}
	if t.Kind == Address && p.peek() == "payable" {
		p.next()
	}
	if name == "function" && p.peek() == "(" {
		p.skipFunctionType()
	}
	return t
}

// skipFunctionType reads the rest of "function(uint) external returns (bool)". To the ABI
// all function types are one.
func (p *parser) skipFunctionType() {
	p.params()
	p.skipFunctionModifiers()
	if p.accept("returns") {
		p.params()
	}
}

// arraysOf reads any number of brackets after the type t.
func (p *parser) arraysOf(t Type) Type {
	for depth := p.depth; p.accept("["); depth++ {
		elem := t
		t = Type{Kind: Slice, Elem: &elem}
		if p.peek() != "]" {
			length, ok := numberUpTo(p.peek(), maxSize)
			if !ok {
				p.want(fmt.Sprintf("a length from 1 to %d", maxSize))
			}
			p.next()
			t.Kind, t.Size = Array, length
		}
		p.expect("]")
		switch {
		case depth >= maxDepth:
			p.fail(errTooDeep)
		case t.Size > maxSize/max(elem.MinSize(), 1):
			p.fail(errTooLarge)
		}
	}
	return t
}
