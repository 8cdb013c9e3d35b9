package call

import "strings"

// IsPattern reports whether a name in a catalogue stands for many tools.
func IsPattern(name string) bool { return strings.Contains(name, "*") }

// Matches reports whether a name fits a pattern, in which each * stands for any text.
func Matches(pattern, name string) bool {
	part, pattern, more := strings.Cut(pattern, "*")
	name, fits := strings.CutPrefix(name, part)
	if !more {
		return fits && name == ""
	}
	for fits {
		if part, pattern, more = strings.Cut(pattern, "*"); !more {
			return strings.HasSuffix(name, part)
		}
		_, name, fits = strings.Cut(name, part)
	}
	return false
}
