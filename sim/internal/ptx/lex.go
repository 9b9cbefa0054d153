package ptx

import (
	"fmt"
	"strings"
)

// A lexer cuts the text into words, numbers, strings, directives and single punctuation marks.
// It and the parser above it give up by panicking with a *SyntaxError, which compile recovers.
type lexer struct {
	src  string
	pos  int
	tok  string // the token ahead; empty at the end
	line int    // of tok
	last int    // line of the token before
}

func (l *lexer) failAt(line int, format string, args ...any) {
	panic(&SyntaxError{Line: line, Reason: fmt.Sprintf(format, args...)})
}

// fail blames the token just consumed.
func (l *lexer) fail(format string, args ...any) { l.failAt(l.last, format, args...) }

// unexpected blames the token ahead.
func (l *lexer) unexpected(want string) {
	if l.tok == "" {
		l.fail("the text ends where %s should be", want)
	}
	l.failAt(l.line, "found %q where %s should be", l.tok, want)
}

// next consumes the token ahead and returns it.
func (l *lexer) next() string {
	tok := l.tok
	l.last = l.line
	l.skipSpace()
	if l.line > maxLines {
		l.fail("the text has more than %d lines", maxLines)
	}
	start := l.pos
	l.pos = l.tokenEnd()
	l.tok = l.src[start:l.pos]
	return tok
}

func (l *lexer) skipSpace() {
	for l.pos < len(l.src) {
		switch rest := l.src[l.pos:]; {
		case rest[0] == '\n':
			l.line++
			l.pos++
		case rest[0] == ' ', rest[0] == '\t', rest[0] == '\r':
			l.pos++
		case strings.HasPrefix(rest, "//"):
			comment, _, _ := strings.Cut(rest, "\n")
			l.pos += len(comment)
		case strings.HasPrefix(rest, "/*"):
			comment, _, closed := strings.Cut(rest[2:], "*/")
			if !closed {
				l.failAt(l.line, "the comment is never closed")
			}
			l.line += strings.Count(comment, "\n")
			l.pos += len(comment) + 4
		default:
			return
		}
	}
}

func (l *lexer) tokenEnd() int {
	s, i := l.src, l.pos
	if i == len(s) {
		return i
	}
	first := s[i]
	i++
	switch {
	case first == '"':
		n := strings.IndexAny(s[i:], "\"\n")
		if n < 0 || s[i+n] != '"' {
			l.failAt(l.line, "the string is never closed")
		}
		return i + n + 1
	case first == '.':
		for i < len(s) && isWordByte(s[i]) {
			i++
		}
	case isWordByte(first):
		for ; i < len(s); i++ {
			switch c := s[i]; {
			case isWordByte(c), c == '.':
			case strings.HasPrefix(s[i:], "::"):
				i++
			case (c == '-' || c == '+') && s[i-1]|0x20 == 'e' && strings.Trim(s[l.pos:i-1], "0123456789.") == "" && isDigit(first):
				// the sign of a decimal exponent
			default:
				return i
			}
		}
	}
	return i
}

func isDigit(c byte) bool { return c-'0' < 10 }

func isWordByte(c byte) bool {
	return (c|0x20)-'a' < 26 || isDigit(c) || c == '_' || c == '$' || c == '%'
}

func (l *lexer) atNumber() bool    { return l.tok != "" && isDigit(l.tok[0]) }
func (l *lexer) atName() bool      { return l.tok != "" && isWordByte(l.tok[0]) && !isDigit(l.tok[0]) }
func (l *lexer) atDirective() bool { return strings.HasPrefix(l.tok, ".") }

func (l *lexer) accept(tok string) bool {
	if l.tok != tok {
		return false
	}
	l.next()
	return true
}

func (l *lexer) expect(tok string) {
	if !l.accept(tok) {
		l.unexpected(fmt.Sprintf("%q", tok))
	}
}

func (l *lexer) name() string {
	if !l.atName() {
		l.unexpected("a name")
	}
	return l.next()
}

// skipLine drops the rest of the line, for the directives that no semicolon ends.
func (l *lexer) skipLine() {
	for line := l.last; l.tok != "" && l.line == line; {
		l.next()
	}
}

func (l *lexer) skipPast(end string) {
	for !l.accept(end) {
		if l.tok == "" {
			l.expect(end)
		}
		l.next()
	}
}

// list parses items with commas between them, and then the closing token.
func (l *lexer) list(end string, item func()) {
	if l.accept(end) {
		return
	}
	for item(); l.accept(","); {
		item()
	}
	l.expect(end)
}
