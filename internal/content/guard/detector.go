package guard

// A span is the bytes from one place up to another.
type span struct{ from, to int }

// A digit is where one is written.
type digit struct {
	span
	after gap // which is joined unless it is the first of its group
}

// minGroup is the fewest digits before a gap. It keeps dates and lists of small numbers apart.
// A number that is spelt digit by digit is the exception.
const minGroup = 3

// A passage is a text to be searched, and what is known of its surroundings.
type passage struct {
	text     []byte
	lead     *lead    // what came before it, if anything
	names    [][]byte // on the way to the member that it is the value of
	isNumber bool     // its type in JSON is that
	more     bool     // it may go on
	work     *budget  // nil for a text of bounded length
}

// A detector finds numbers in texts. A number is one or more whole groups of digits, with gaps between them.
type detector struct {
	verdicts [len(kinds)]verdict
	disclosure
	passage
	table table
	run
	// The latest digits of the run: at least one more than a number can have.
	digits [2 * longest]digit
	values [2 * longest]byte
}

// A run is the groups of digits that are being read.
type run struct {
	count     int
	group     int // digits in the latest, until it ends
	gap       gap // since then
	gapSigns  int
	script    script
	spelt     bool // each group is one digit
	settled   bool // the latest group has ended a number that has no wide gap
	undecided bool // or one that a unit may yet follow
}

func (d *detector) active() bool {
	return d.verdicts[Card].action|d.verdicts[IDNumber].action|d.verdicts[Mobile].action != Pass
}

// scan reports each number in a passage. If more may follow, it leaves out
// those that reach the end, and returns where an escape or a unit is cut short, or else the end.
func (d *detector) scan(p passage, found func(candidate, verdict)) (end int) {
	d.passage, d.run = p, run{}
	d.table.reset()
	words, inWord := mayHaveWords(p.text) || p.more && endsInWord(p.text), false
	for i := 0; i < len(p.text); {
		if d.count == 0 && !words {
			if i += skipHarmless(p.text[i:], p.more); i == len(p.text) {
				break
			}
		}
		if !p.work.spend(1) {
			d.run = run{}
			break
		}
		r, next := readSign(p.text, i, p.more)
		if words {
			if word, end := readWord(p.text, i, p.more); word != 0 && !inWord {
				r, next = word, end
			}
			inWord = isLetter(p.text[i])
		}
		switch value, script, isDigit := digitOf(r); {
		case isDigit:
			if d.count > 0 && script != d.script { // as in 13812345678一直
				d.endGroup(0, span{i, i}, found)
			} else if d.spelt && d.group == 1 && d.count > 1 {
				d.endSpelling(found)
			}
			d.push(span{i, next}, value)
			d.script = script
		case r == cutShort && p.more:
			return i
		case r == '.' && d.spelt && d.group == 1 && isWholeInExponentForm(p.text[i:]):
		case d.count > 0:
			if d.endGroup(r, span{i, next}, found); d.undecided {
				return i
			}
		}
		i = next
	}
	if (d.group > 0 || d.spelt && d.gap == spaced) && !p.more {
		d.check(found)
	}
	return len(p.text)
}

func (d *detector) push(at span, value byte) {
	if d.count == 0 {
		d.gap = spaced
	} else if d.count == len(d.digits) {
		copy(d.digits[:], d.digits[d.count-longest:])
		d.count = copy(d.values[:], d.values[d.count-longest:])
	}
	d.digits[d.count], d.values[d.count] = digit{at, d.gap}, value
	d.run = run{count: d.count + 1, group: d.group + 1, script: d.script, spelt: d.count == 0 || d.spelt && d.group == 0}
}

// endSpelling takes the latest digit from a spelt run, as it has turned out to start a longer group.
func (d *detector) endSpelling(found func(candidate, verdict)) {
	d.count--
	first, value := d.digits[d.count], d.values[d.count]
	if first.after == spaced {
		d.check(found)
	}
	d.run = run{}
	d.push(first.span, value)
}

// opens reports whether a number may start at a digit.
func (d *detector) opens(at int) bool {
	return d.digits[at].after > spaced || d.digits[at].after == spaced && (at == 0 || !d.spelt)
}

// endGroup takes a sign that is no digit.
func (d *detector) endGroup(r rune, at span, found func(candidate, verdict)) {
	short := 0 < d.group && d.group < minGroup && !d.spelt
	if d.group > 0 && !d.spelt || d.spelt && d.gap <= spaced && d.gap.widen(r) > spaced { // spaces are within a spelt number
		d.check(found)
	}
	if (r == 'X' || r == 'x') && !d.undecided {
		spelt := d.spelt
		d.push(at, checkX)
		d.digits[d.count-1].after, d.spelt = joined, spelt
		d.check(found)
	}
	if d.undecided {
		return
	}
	d.group, d.gap, d.gapSigns = 0, d.gap.widen(r), d.gapSigns+1
	if short || d.gap == broken || d.gapSigns > maxGap || d.settled && d.gap > spaced {
		d.run = run{}
	}
}

// check reports the numbers that end with the latest digit.
func (d *detector) check(found func(candidate, verdict)) {
	for first := max(0, d.count-longest); first <= d.count-shortest; first++ {
		if !d.opens(first) {
			continue
		}
		c := d.candidate(first)
		if v, sure := c.judge(); !sure && v.action != Pass && d.more && c.unitMayFollow() {
			d.undecided = true
		} else if v.action != Pass {
			d.settled = d.settled || c.widestGap() <= spaced
			found(c, v)
		}
	}
}

func (d *detector) candidate(first int) candidate {
	return candidate{in: d, digits: d.digits[first:d.count], number: d.values[first:d.count]}
}

// tail follows a scan of a text that may go on, and that stopped at end. It
// returns where the next scan must start to miss nothing.
func (d *detector) tail(end int) int {
	recent := d.digits[max(0, d.count-longest-1):d.count]
	for _, at := range recent {
		if at.after != joined {
			return at.from
		}
	}
	if len(recent) > 0 { // too long to be a number, and the next scan must know that
		return recent[0].from
	}
	return end
}

// doubtful follows such a scan too. If the text ends with what may be the start of a number, it returns that and its verdict.
func (d *detector) doubtful() (candidate, verdict) {
	for first := max(0, d.count-longest); first <= d.count-shownFirst; first++ {
		if d.opens(first) {
			c := d.candidate(first)
			if v := c.mayBegin(); v.action != Pass {
				return c, v
			}
		}
	}
	return candidate{}, verdict{}
}
