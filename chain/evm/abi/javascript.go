package abi

import (
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
)

// scriptToken matches a comment, a string in any quotes, a word, or one other
// character that is not a space.
var scriptToken = regexp.MustCompile(`(?://|#)[^\r\n]*|/\*(?s:.*?)\*/|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|` + "`[^`\n]+`" + `|[\w$]+|\n|\S`)

// A script is the words of JavaScript, without comments and spaces.
type script []scriptWord

type scriptWord struct {
	text string
	line int // from 0
}

func scanScript(text string) (words script) {
	line := 0
	for _, token := range scriptToken.FindAllString(text, -1) {
		isComment := token[0] == '#' || strings.HasPrefix(token, "//") || strings.HasPrefix(token, "/*")
		if !isComment && token != "\n" {
			words = append(words, scriptWord{token, line})
		}
		line += strings.Count(token, "\n")
	}
	return words
}

func (s script) at(i int) string {
	if i < len(s) {
		return s[i].text
	}
	return ""
}

func isQuoted(token string) bool { return len(token) > 1 && strings.ContainsAny(token[:1], "\"'`") }

// start returns where the first array of objects or strings begins, or an object
// with quoted keys, and -1 if there is none. No list of signatures has either.
func (s script) start() int {
	for i, word := range s {
		next := s.at(i + 1)
		if word.text == "[" && next == "{" || (word.text == "[" || word.text == "{") && isQuoted(next) {
			return i
		}
	}
	return -1
}

// scriptToJSON returns the ABI in a piece of JavaScript or TypeScript, such as
// "export const abi = [{type: 'event', …},] as const", and nil if there is none.
// Each token stays on its line, for the errors of the JSON decoder.
func scriptToJSON(text string) ([]byte, error) {
	words := scanScript(text)
	start := words.start()
	if start < 0 {
		return nil, nil
	}
	var out []byte
	line, depth := 0, 0
	for i := start; i < len(words); i++ {
		token, next := words[i].text, words.at(i+1)
		out, line = append(out, slices.Repeat([]byte{'\n'}, words[i].line-line)...), words[i].line
		switch {
		case token == "[" || token == "{":
			depth++
		case token == "]" || token == "}":
			depth--
		case token == "," && (next == "]" || next == "}"):
			continue
		case token[0] == '"':
		case isQuoted(token):
			token = quote(token[1 : len(token)-1])
		case next == ":":
			token = quote(token)
		}
		out = append(append(out, token...), ' ')
		if depth > 0 {
			continue
		}
		if rest := words[i+1:]; rest.start() >= 0 || slices.ContainsFunc(rest, func(w scriptWord) bool { return w.text == "(" }) {
			return nil, errors.New("there is more after the ABI: keep one in a file")
		}
		break
	}
	return out, nil
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // every string has a JSON form
	return string(quoted)
}
