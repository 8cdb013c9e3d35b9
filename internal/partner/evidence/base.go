package evidence

import (
	"slices"
	"strings"
)

// These lines of a request's base say where it went and in what form. All
// others may say what was asked: the query, and headers such as Mcp-Param-*.
// A DPoP proof stays, since nobody could supply it again.
var keptLines = []string{
	"@authority", "@method", "@path", "app-id", "key-id", "timestamp", "nonce", "body-digest", "token-scheme", "token-digest",
	"mcp-protocol-version", "mcp-method", "mcp-name", "signed-headers",
	"accept", "a2a-extensions", "a2a-version", "content-encoding", "content-type", "dpop", "idempotency-key", "last-event-id", "origin",
}

// omitQueries empties the lines that may say what was asked, and returns them.
func (s *sent) omitQueries() (lines []string) {
	var base strings.Builder
	for line := range strings.Lines(s.Base) {
		name, value, _ := strings.Cut(line, ":")
		if len(value) > len("\n") && line != "@query:?\n" && !slices.Contains(keptLines, name) {
			lines = append(lines, strings.TrimSuffix(line, "\n"))
			line, s.Omitted = name+":\n", append(s.Omitted, name)
		}
		base.WriteString(line)
	}
	s.Base = base.String()
	return lines
}

// restore puts back omitted lines, and returns the first that was not omitted.
func (s *sent) restore(lines []string) (surplus string, ok bool) {
	for _, line := range lines {
		name, _, _ := strings.Cut(line, ":")
		i := slices.Index(s.Omitted, name)
		if i < 0 {
			return name, false
		}
		s.Base, s.Omitted = strings.Replace(s.Base, "\n"+name+":\n", "\n"+line+"\n", 1), slices.Delete(s.Omitted, i, i+1)
	}
	return "", true
}

// value returns that of the base's first line with this name.
func (s *sent) value(name string) string {
	_, rest, _ := strings.Cut(s.Base, "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}
