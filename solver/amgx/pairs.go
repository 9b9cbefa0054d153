package amgx

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/weir/weir/internal/text/cite"
)

const word = `[\w.+-]+`

var (
	identifier = regexp.MustCompile(`^` + word + `$`)
	// pair is [scope:]key[(new scope)]=value.
	pair    = regexp.MustCompile(`^(?:(` + word + `)\s*:\s*)?(` + word + `)\s*(?:\(\s*(` + word + `)\s*\)\s*)?=\s*(.*)$`)
	comment = regexp.MustCompile(`(^|\s)(#|//).*`)
)

// readPairs reads the key=value syntax.
func (c *config) readPairs(source string) {
	source = strings.ReplaceAll(source, "\u00a0", " ") // text copied from a page has no-break spaces
	version := ""
	for i, line := range strings.Split(source, "\n") {
		for _, entry := range entries(comment.ReplaceAllString(line, "")) {
			at, parts := place{line: i + 1}, pair.FindStringSubmatch(entry)
			if strings.HasPrefix(entry, "{") {
				c.fail(at, "JSON starts here, but only // and /* */ comments may come before it")
				return
			}
			if parts == nil {
				c.fail(at, "%s is not of the form key=value or scope:key(new_scope)=value", cite.Quote(entry))
				return
			}
			within, name, opens, value := parts[1], parts[2], parts[3], strings.Trim(parts[4], `"'`)
			prefix := ""
			if within != "" {
				prefix = pathOf("", within) + ":"
			}
			at.path = pathOf(prefix, name)

			if strings.EqualFold(name, "config_version") {
				if version != "" {
					c.fail(at, "this must be the first entry")
				} else if value != "1" && value != "2" {
					c.fail(at, "the version is 1 or 2, not %s", cite.Quote(value))
				}
				version = value
				continue
			}
			s := c.named(cmp.Or(within, "default"), prefix)
			inner := c.named(cmp.Or(opens, "default"), pathOf("", opens)+":")
			version = cmp.Or(version, "1")
			if version == "1" {
				if s != c.top || inner != c.top {
					c.fail(at, "scopes need config_version=2 as the first entry")
				}
				name, value = cmp.Or(renamed[strings.ToLower(name)], name), cmp.Or(renamed[strings.ToLower(value)], value)
			}
			v := s.declare(at, name)
			if v == nil {
				return
			}
			v.assign(value)
			if inner != c.top {
				v.open(inner)
			}
		}
	}
}

// entries cuts a line at its commas and semicolons. Those within parentheses
// belong to a stack spec.
func entries(line string) []string {
	var all []string
	depth, start := 0, 0
	for i := 0; i <= len(line); i++ {
		switch {
		case i == len(line) || depth <= 0 && (line[i] == ',' || line[i] == ';'):
			if entry := strings.TrimSpace(line[start:i]); entry != "" {
				all = append(all, entry)
			}
			start = i + 1
		case line[i] == '(':
			depth++
		case line[i] == ')':
			depth--
		}
	}
	return all
}
