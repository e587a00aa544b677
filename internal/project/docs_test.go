// Package project tests the repository as a whole: that the manual matches the code,
// and that packages import one another in order.
package project

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const root = "../.."

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func eachPage(t *testing.T, check func(t *testing.T, path, text string)) {
	top, err := filepath.Glob(root + "/*.md")
	require.NoError(t, err)
	pages, err := filepath.Glob(root + "/docs/*.md")
	require.NoError(t, err)
	require.NotEmpty(t, pages)
	for _, path := range append(top, pages...) {
		t.Run(filepath.Base(path), func(t *testing.T) { check(t, path, read(t, path)) })
	}
}

var (
	codeBlock = regexp.MustCompile("(?s)(?:<!-- from (\\S+) -->\n+)?```(\\w*)\n(.*?)```")
	indent    = regexp.MustCompile(`(?m)^[ \t]+`)
	link      = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading   = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlug = regexp.MustCompile(`[^\w -]`)
)

func TestGoCodeIsCopiedFromCompiledFiles(t *testing.T) {
	eachPage(t, func(t *testing.T, _, text string) {
		for _, block := range codeBlock.FindAllStringSubmatch(text, -1) {
			source, language, code := block[1], block[2], indent.ReplaceAllString(block[3], "")
			if source == "" {
				assert.NotEqual(t, "go", language, "no <!-- from FILE --> above:\n%s", code)
				continue
			}
			file := indent.ReplaceAllString(read(t, filepath.Join(root, source)), "")
			if !strings.Contains(file, code) {
				t.Errorf("%s does not hold:\n%s", source, code)
			}
		}
	})
}

func TestLinksLeadSomewhere(t *testing.T) {
	eachPage(t, func(t *testing.T, path, text string) {
		for _, l := range link.FindAllStringSubmatch(withoutCode(text), -1) {
			target := path
			if l[1] != "" {
				target = filepath.Join(filepath.Dir(path), l[1])
			}
			if _, err := os.Stat(target); !assert.NoError(t, err) || l[2] == "" {
				continue
			}
			var slugs []string
			for _, h := range heading.FindAllStringSubmatch(read(t, target), -1) {
				slugs = append(slugs, strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-"))
			}
			assert.Contains(t, slugs, l[2], target)
		}
	})
}

var inlineCode = regexp.MustCompile("`[^`\n]*`")

func withoutCode(text string) string {
	return inlineCode.ReplaceAllString(codeBlock.ReplaceAllString(text, ""), "")
}
