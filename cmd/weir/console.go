package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// A console is where a command's words go: results to standard output, and all
// else to standard error.
type console struct {
	stdout, stderr io.Writer
	err            error // the first failure to write a result
	helpErr        error // why help was not shown, which cobra has no way to return
}

func (c *console) printf(format string, args ...any) {
	_, err := fmt.Fprintf(c.stdout, format, args...)
	c.keep(err)
}

func (c *console) printJSON(v any) {
	e := json.NewEncoder(c.stdout)
	e.SetIndent("", "  ")
	e.SetEscapeHTML(false)
	c.keep(e.Encode(v))
}

// printTable lines up the cells of rows.
func (c *console) printTable(rows [][]string) {
	w := tabwriter.NewWriter(c.stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = oneLine(cell)
		}
		_, err := fmt.Fprintln(w, strings.Join(row, "\t"))
		c.keep(err)
	}
	c.keep(w.Flush())
}

func (c *console) keep(err error) {
	if c.err == nil && err != nil {
		c.err = fmt.Errorf("printing the result: %w", err)
	}
}

// say writes one line to standard error.
func (c *console) say(message string) {
	_, _ = fmt.Fprintln(c.stderr, "weir:", oneLine(abridge(message)))
}

// abridge drops the middle of a message that is too long to read. Weir's own messages
// cut the values that they cite, but those of the system and of libraries do not.
func abridge(message string) string {
	const kept = 400 // bytes at each end
	if len(message) <= 5*kept {
		return message
	}
	return strings.ToValidUTF8(message[:kept]+" … "+message[len(message)-kept:], "")
}

// warn reports warnings about a file.
func (c *console) warn(path string, warnings ...string) {
	for _, w := range warnings {
		c.say("warning: " + path + ": " + w)
	}
}

var lineBreaks = strings.NewReplacer("?\n\t", "? ", "\n\n", "; ", "\n\t", " ", "\n", "; ")

// oneLine joins the lines of a message, and escapes what a terminal would act
// on, since file names and files' contents end up in messages.
func oneLine(message string) string {
	var b strings.Builder
	for _, r := range lineBreaks.Replace(strings.TrimSpace(message)) {
		if unicode.IsControl(r) {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// steps is the total of a bar that shows a share. One that reaches it is finished.
const steps = 100

// progress starts a bar that runs to total, or a spinner if total is -1. It is
// drawn only on a terminal, and Finish erases it.
func (c *console) progress(what string, total int64) *progressbar.ProgressBar {
	f, ok := c.stderr.(*os.File)
	return progressbar.NewOptions64(total,
		progressbar.OptionSetVisibility(ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb"),
		progressbar.OptionSetWriter(c.stderr),
		progressbar.OptionSetDescription(what),
		progressbar.OptionSetWidth(20),
		progressbar.OptionSetPredictTime(false),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionClearOnFinish())
}

// A figure is a number in a report. JSON has no NaN or infinity, so it is null then.
type figure float64

var unknown = figure(math.NaN())

func (f figure) MarshalJSON() ([]byte, error) {
	if math.IsNaN(float64(f)) || math.IsInf(float64(f), 0) {
		return []byte("null"), nil
	}
	return json.Marshal(float64(f))
}

func byteSize(n int) string { return humanize.IBytes(uint64(n)) }

func count(n int) string { return humanize.Comma(int64(n)) }
