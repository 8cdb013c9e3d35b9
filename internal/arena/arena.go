// Package arena keeps many short strings in a few objects, so that the collector has few to mark and a reader few cache lines to fetch.
package arena

import "strings"

const smallest, largest = 256, 16 << 10 // bytes of an object

// Strings is for those that live about as long as one another, since each keeps its neighbours alive. The zero value is ready.
type Strings struct{ open strings.Builder }

// Clone returns a copy that lies next to the last.
func (a *Strings) Clone(s string) string {
	if size := a.open.Cap(); size-a.open.Len() < len(s) {
		a.open.Reset()
		a.open.Grow(max(len(s), smallest, min(2*size, largest)))
	}
	from := a.open.Len()
	a.open.WriteString(s)
	return a.open.String()[from:]
}
