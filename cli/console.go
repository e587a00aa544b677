package cli

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/chainfollow/chainfollow/cli/internal/secrets"
)

// A console is standard error. On a terminal it keeps a status line below what
// is written to it.
type console struct {
	out      io.Writer
	terminal *os.File // nil if there is to be no status line

	mu     sync.Mutex
	status string
}

func newConsole(out io.Writer, forPeople bool) *console {
	c := &console{out: out}
	if f, ok := out.(*os.File); ok && forPeople && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" {
		c.terminal = f
	}
	return c
}

const eraseLine = "\r\x1b[K"

// Write takes whole lines.
func (c *console) Write(lines []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.status == "" {
		return c.out.Write(lines)
	}
	_, err := fmt.Fprintf(c.out, "%s%s%s", eraseLine, lines, c.status)
	return len(lines), err
}

// width returns the most characters that a status line can have without wrapping.
func (c *console) width() int {
	if columns, _, err := term.GetSize(int(c.terminal.Fd())); err == nil && columns > 0 {
		return columns - 1
	}
	return 79
}

func (c *console) show(status string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if status != c.status {
		c.status = status
		fmt.Fprint(c.out, eraseLine, status)
	}
}

func newLogger(c *console, level, format string) *slog.Logger {
	var least slog.Level
	_ = least.UnmarshalText([]byte(level)) // the flag takes only levels
	options := &slog.HandlerOptions{Level: least, ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		switch v := a.Value.Any().(type) {
		case time.Time:
			if c.terminal != nil {
				a.Value = slog.StringValue(v.Format(time.TimeOnly))
			}
		case error:
			a.Value = slog.StringValue(oneLine(secrets.Strip(v.Error())))
		case string:
			a.Value = slog.StringValue(oneLine(secrets.Strip(v)))
		}
		return a
	}}
	if format == "json" {
		return slog.New(slog.NewJSONHandler(c, options))
	}
	return slog.New(slog.NewTextHandler(c, options))
}
