package guard

// A disclosure keeps a receiver from having both ends of a number: the start from an event that could not wait for
// the rest, and the last digits from a mask. Whichever comes second is hidden. It knows numbers by their first four digits.
type disclosure struct {
	starts map[int16]bool // more digits than a mask shows may have left as they were
	ends   map[int16]int8 // the length of the longest number whose last digits a mask has shown
}

func (d *disclosure) showStart(n number) {
	if d.starts == nil {
		d.starts = map[int16]bool{}
	}
	d.starts[n.head()] = true
}

// hasShownEnd reports whether a mask has shown the end of a number that may start so.
func (d *disclosure) hasShownEnd(n number) bool {
	return len(n) > shownFirst && int(d.ends[n.head()]) > len(n)
}

// hidden returns the digits of a number that its mask hides.
func (d *disclosure) hidden(c *candidate) []digit {
	head := c.number.head()
	if d.starts[head] {
		return c.digits[shownFirst:]
	} else if d.ends == nil {
		d.ends = map[int16]int8{}
	}
	d.ends[head] = max(d.ends[head], int8(len(c.number)))
	return c.digits[shownFirst : len(c.digits)-shownLast]
}
