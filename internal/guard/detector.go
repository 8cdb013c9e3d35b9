package guard

// A span is the bytes from one place up to another.
type span struct{ from, to int }

// A digit is where one is written.
type digit struct {
	span
	opens bool // it is the first of its group
}

// minGroup is the fewest digits before a separator. It keeps dates and lists of small numbers apart.
const minGroup = 3

// A detector finds numbers in texts. A number is one or more whole groups of
// digits, with one separator between groups.
type detector struct {
	verdicts [len(kinds)]verdict

	// The latest digits of the run that is being read: at least one more than a number can have.
	count  int
	digits [3 * longest]digit
	values [3 * longest]byte
}

func (d *detector) active() bool {
	return d.verdicts[Card].action|d.verdicts[IDNumber].action|d.verdicts[Mobile].action != Pass
}

// mayStartDigit has the first bytes of digits: plain, escaped and full-width.
var mayStartDigit = [256]bool{
	'0': true, '1': true, '2': true, '3': true, '4': true, '5': true, '6': true, '7': true, '8': true, '9': true, '\\': true, 0xEF: true,
}

func isSeparator(r rune) bool {
	switch r {
	case ' ', '-', '\u00a0', '\u3000', '－', '−':
		return true
	}
	return '\u2002' <= r && r <= '\u2015' // typographers' spaces and dashes
}

// scan reports each number in a text. If more text may follow, it leaves out
// those that reach the end, and returns where an escape is cut short, or else the end.
func (d *detector) scan(text []byte, more bool, found func([]digit, verdict)) (end int) {
	d.count = 0
	group := 0
	for i := 0; i < len(text); {
		if d.count == 0 {
			if i += skipProse(text[i:]); i == len(text) {
				break
			}
		}
		r, next := rune(text[i]), i+1
		if r == '\\' || r >= 0x80 {
			r, next = readChar(text, i, maxLayers)
		}
		if '０' <= r && r <= '９' {
			r += '0' - '０'
		}
		switch {
		case '0' <= r && r <= '9':
			d.push(digit{span{i, next}, group == 0}, byte(r-'0'))
			group++
		case r == cutShort && more:
			return i
		default:
			if group > 0 {
				d.check(found)
			}
			if r == 'X' || r == 'x' || r == 'Ｘ' || r == 'ｘ' {
				d.push(digit{span: span{i, next}}, checkX)
				d.check(found)
			}
			if group < minGroup || !isSeparator(r) {
				d.count = 0
			}
			group = 0
		}
		i = next
	}
	if group > 0 && !more {
		d.check(found)
	}
	return len(text)
}

func skipProse(text []byte) int {
	for i, c := range text {
		if mayStartDigit[c] {
			return i
		}
	}
	return len(text)
}

// mayEndOpen is false for most texts that cannot end within a number, at a glance.
func mayEndOpen(text []byte) bool {
	end := text[max(0, len(text)-len(`\uff10－`)):] // the longest digit and separator
	return skipProse(end) < len(end)
}

func (d *detector) push(at digit, value byte) {
	if d.count == len(d.digits) {
		copy(d.digits[:], d.digits[d.count-longest:])
		d.count = copy(d.values[:], d.values[d.count-longest:])
	}
	d.digits[d.count], d.values[d.count] = at, value
	d.count++
}

// check reports the numbers that end with the latest digit.
func (d *detector) check(found func([]digit, verdict)) {
	for first := max(0, d.count-longest); first <= d.count-shortest; first++ {
		if !d.digits[first].opens {
			continue
		}
		var v verdict
		for kind, is := range kinds {
			if n := number(d.values[first:d.count]); is.begins(n) && is.complete(n) {
				v.raise(d.verdicts[kind])
			}
		}
		if v.action != Pass {
			found(d.digits[first:d.count], v)
		}
	}
}

// tail follows a scan of a text that may go on, and that stopped at end. It
// returns where the next scan must start to miss nothing.
func (d *detector) tail(end int) int {
	recent := d.digits[max(0, d.count-longest-1):d.count]
	for _, at := range recent {
		if at.opens {
			return at.from
		}
	}
	if len(recent) > 0 { // too long to be a number, and the next scan must know that
		return recent[0].from
	}
	return end
}

// doubtful follows such a scan too. If the text ends with what may be the start
// of a number, it returns those digits of it that a mask might hide.
func (d *detector) doubtful() (_ []digit, doubt bool) {
	for first := max(0, d.count-longest); first <= d.count-shownFirst; first++ {
		for kind, is := range kinds {
			if d.digits[first].opens && d.verdicts[kind].action != Pass && is.begins(d.values[first:d.count]) {
				return d.digits[first+shownFirst : d.count], true
			}
		}
	}
	return nil, false
}
