package guard

import (
	"bytes"
	"slices"
)

// A candidate is digits that may be a number, or the start of one. It is judged by them, and by what stands around them.
type candidate struct {
	in     *detector
	digits []digit
	number number

	read     bool
	labelled label
}

func (c *candidate) span() span { return span{c.digits[0].from, c.digits[len(c.digits)-1].to} }

// judge returns what is to become of a whole number. It is sure if no text after it could change that.
func (c *candidate) judge() (v verdict, sure bool) {
	for kind, is := range &kinds {
		if c.in.verdicts[kind].action == Pass {
			continue
		}
		like := is.likeness(c.number)
		if like == unlike || !c.hangsTogether(like, is.groupings) {
			continue
		}
		if like == certain || c.label() == personal {
			sure = true
		} else if like == faint || c.isSpared(Detector(kind)) || c.hasSureUnit() || c.isRound() || c.isInDigest() {
			continue
		}
		v.raise(c.in.verdicts[kind])
	}
	return v, sure
}

// isSpared takes the least sure of labels at its word only for digits in one group, as an amount's are.
func (c *candidate) isSpared(kind Detector) bool {
	return c.label().spares(kind) && (c.label() != quantity || c.widestGap() == joined)
}

func (c *candidate) isFound() bool {
	v, _ := c.judge()
	return v.action != Pass
}

// hangsTogether asks more of a number the wider its gaps are, since lists and decimals have such gaps too.
func (c *candidate) hangsTogether(like likeness, groupings [][]int) bool {
	widest := c.widestGap()
	return widest <= spaced || like >= likely && (c.isGrouped(groupings, true) && (widest == dotted || like == certain) || c.label() == personal)
}

// mayBegin returns what would become of a number that starts so, if one can.
func (c *candidate) mayBegin() (v verdict) {
	wide := c.widestGap() > spaced || c.in.gap > spaced && c.in.script != english
	for kind, is := range &kinds {
		if c.in.verdicts[kind].action == Pass {
			continue
		}
		begins := is.begins(c.number) && (!wide || c.isGrouped(is.groupings, false))
		if begins && (c.number.beginsUnionPay() || c.in.hasShownEnd(c.number) || !c.isSpared(Detector(kind))) || c.label() == personal {
			v.raise(c.in.verdicts[kind])
		}
	}
	return v
}

// maxInnocent is how many digits are far more often a small amount than the start of a number.
const maxInnocent = 6

// seemsInnocent is for the start of a number, when there is no waiting for the rest.
func (c *candidate) seemsInnocent() bool {
	isShort := len(c.number) <= maxInnocent || len(c.number) <= shortest && c.label() == quantity
	return (isShort || c.hasUnit()) && !c.number.beginsUnionPay() && c.label() != personal
}

func (c *candidate) widestGap() (widest gap) {
	if c.in.script == english { // no list is written so
		return spaced
	}
	for _, d := range c.digits[1:] {
		widest = max(widest, d.after)
	}
	return widest
}

// isGrouped reports whether the groups are those of a grouping, or unless they must be whole, its start.
func (c *candidate) isGrouped(groupings [][]int, whole bool) bool {
	return slices.ContainsFunc(groupings, func(sizes []int) bool {
		left := 0
		for _, d := range c.digits {
			if opens := d.after != joined; opens != (left == 0) || opens && len(sizes) == 0 {
				return false
			} else if opens {
				left, sizes = sizes[0], sizes[1:]
			}
			left--
		}
		if whole {
			return left == 0 && len(sizes) == 0
		}
		return left == 0 || c.in.group > 0
	})
}

// label returns what the number is called: by its column's heading, by the words before it, or by its member's name.
func (c *candidate) label() label {
	if !c.read && c.in.work.spend(labelWindow) {
		c.labelled = c.findLabel()
	}
	c.read = true
	return c.labelled
}

func (c *candidate) findLabel() label {
	from := c.digits[0].from
	if heading := c.in.table.heading(c.in.text, from); heading != unlabelled {
		return heading
	}
	var earlier []byte
	if lead := c.in.lead; lead != nil {
		if earlier = lead.words; lead.mayHaveHeading() && from <= maxRow && c.in.work.spend(from) {
			if heading := lead.heading(c.in.text[:from]); heading != unlabelled {
				return heading
			}
		}
	}
	var raw, plain [labelWindow]byte
	before := lastBytes(c.in.text[:from], labelWindow)
	before = spellPlainly(plain[:0], append(append(raw[:0], lastBytes(earlier, labelWindow-len(before))...), before...))
	if hasCallingCode(before, c.number) {
		return personal
	}
	var reader labelReader
	if found, blank := reader.beforeNumber(before, len(c.number)); !blank {
		return found
	}
	reader.linked = c.in.isNumber
	return reader.ofMember(c.in.names)
}

func hasCallingCode(before []byte, n number) bool {
	return bytes.HasSuffix(bytes.TrimRight(before, " -)"), []byte("+86")) || n.pair(0) == 86 && bytes.HasSuffix(before, []byte("+"))
}

func (c *candidate) after() []byte { return c.in.text[c.span().to:] }

// hasUnit reports whether decimals, an exponent or a unit follow.
func (c *candidate) hasUnit() bool {
	var plain [unitWindow]byte
	after := c.after()
	return startsWithUnit(spellPlainly(plain[:0], after[:min(len(after), unitWindow)]))
}

// hasSureUnit is hasUnit, unless the text may go on to make another word of that.
func (c *candidate) hasSureUnit() bool { return c.hasUnit() && (!c.in.more || !c.unitMayFollow()) }

func (c *candidate) unitMayFollow() bool {
	return len(c.after()) < unitWindow && mayStartUnit(spellPlainly(nil, c.after()))
}

// isRound is true of whole millions, as amounts often are and people's numbers are not.
func (c *candidate) isRound() bool {
	return string(lastBytes(c.number, 6)) == "\x00\x00\x00\x00\x00\x00"
}

// minDigest is the length of the shortest hexadecimal ID in wide use.
const minDigest = 24

// isInDigest reports whether the digits are a part of a UUID or of a hash in hexadecimal.
func (c *candidate) isInDigest() bool {
	text, letters := c.in.text, 0
	isHex := func(at int) bool {
		if at >= 0 && at < len(text) && text[at]|0x20-'a' < 6 {
			letters++
			return true
		}
		return at >= 0 && at < len(text) && (isDigit(text[at]) || text[at] == '-')
	}
	from, to := c.span().from, c.span().to
	for limit := from - minDigest; from > limit && isHex(from-1); {
		from--
	}
	for limit := to + minDigest; to < limit && isHex(to); {
		to++
	}
	return to-from >= minDigest && letters >= 2
}

func lastBytes(text []byte, n int) []byte { return text[max(0, len(text)-n):] }
