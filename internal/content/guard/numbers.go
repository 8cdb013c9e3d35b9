package guard

import "slices"

// A Detector finds one kind of number.
type Detector uint8

// The detectors.
const (
	Card Detector = iota
	IDNumber
	Mobile
)

// A number is digits' values. An ID number's X is checkX.
type number []byte

const (
	checkX = 10
	// The fewest and most digits in any kind of number.
	shortest, longest = 11, 19
	// A mask shows this many digits at each end.
	shownFirst, shownLast = 3, 4
)

// A likeness is how far its digits alone make a number one of a kind.
type likeness uint8

const (
	unlike  likeness = iota
	faint            // it counts only under a label that says so
	likely           // it counts unless it is shown to be an amount or a reference
	certain          // it counts under any label
)

var kinds = [...]struct {
	// begins is given at least three digits, and reports whether a likely number can start with them.
	begins func(number) bool
	// likeness is given from shortest to longest digits.
	likeness func(number) likeness
	// groupings are the sizes of the groups that people write it in.
	groupings [][]int
}{
	Card:     {beginsCard, likeCard, [][]int{{4, 4, 4, 4}, {4, 4, 4, 4, 3}, {4, 6, 5}, {4, 6, 4}}},
	IDNumber: {func(n number) bool { return beginsID(n) || beginsOldID(n) }, likeID, [][]int{{6, 8, 4}, {6, 6, 3}}},
	Mobile:   {beginsMobile, likeMobile, [][]int{{3, 4, 4}}},
}

func (n number) pair(at int) int { return int(n[at])*10 + int(n[at+1]) }

func (n number) head() int16 { return int16(n.pair(0)*100 + n.pair(2)) }

// within is also true of a pair of digits that is still to come.
func (n number) within(at, least, most int) bool {
	return len(n) < at+2 || least <= n.pair(at) && n.pair(at) <= most
}

// An issuer is a range of a card's first four digits, and the lengths of its cards.
type issuer struct {
	from, to int16
	lengths  []int
}

var issuers = []issuer{
	{2200, 2204, []int{16}},             // Mir
	{2221, 2720, []int{16}},             // Mastercard
	{3000, 3059, []int{14}},             // Diners Club
	{3400, 3499, []int{15}},             // American Express
	{3528, 3589, []int{16}},             // JCB
	{3600, 3699, []int{14}},             // Diners Club
	{3700, 3799, []int{15}},             // American Express
	{3800, 3999, []int{14}},             // Diners Club
	{4000, 4999, []int{16, 19}},         // Visa
	{5018, 5018, []int{16, 19}},         // Maestro
	{5020, 5020, []int{16, 19}},         // Maestro
	{5038, 5038, []int{16, 19}},         // Maestro
	{5100, 5599, []int{16}},             // Mastercard
	{6000, 6039, []int{16, 17, 18, 19}}, // Discover, and mainland cards from before UnionPay
	{6200, 6299, []int{16, 17, 18, 19}}, // UnionPay
	{6440, 6599, []int{16}},             // Discover
	{6759, 6763, []int{16, 19}},         // Maestro
	{8100, 8171, []int{16, 19}},         // UnionPay's later range
	{9555, 9559, []int{16, 19}},         // mainland cards from before UnionPay
}

func (i issuer) begins(n number) bool {
	if len(n) < 4 {
		prefix := int16(n.pair(0)*10 + int(n[2]))
		return i.from/10 <= prefix && prefix <= i.to/10
	}
	return i.from <= n.head() && n.head() <= i.to && len(n) <= slices.Max(i.lengths)
}

func (n number) beginsUnionPay() bool { return n.pair(0) == 62 }

func beginsCard(n number) bool {
	return slices.ContainsFunc(issuers, func(i issuer) bool { return i.begins(n) })
}

func likeCard(n number) likeness {
	if len(n) < 14 || n[len(n)-1] == checkX || n[0] < 2 && len(n) < 16 {
		return unlike
	}
	issued := slices.ContainsFunc(issuers, func(i issuer) bool { return i.begins(n) && slices.Contains(i.lengths, len(n)) })
	switch checked := passesLuhn(n); {
	case issued && checked && n.beginsUnionPay():
		return certain
	case issued && checked:
		return likely
	case checked, issued && len(n) != 17 && len(n) != 18: // those are more often a card and its month of expiry
		return faint
	}
	return unlike
}

func passesLuhn(n number) bool {
	sum := 0
	for i, d := range n {
		if (len(n)-i)%2 == 0 {
			d = d*2%10 + d/5
		}
		sum += int(d)
	}
	return sum%10 == 0
}

// lastProvince is the greatest second digit of a province's code, by its first.
var lastProvince = [10]byte{1: 5, 2: 3, 3: 7, 4: 6, 5: 4, 6: 5, 7: 1, 8: 3}

func (n number) beginsProvince() bool {
	return n[1] > 0 && n[1] <= lastProvince[n[0]] || n.pair(0) == 50
}

// beginsID checks the province, and as much of the date of birth as there is.
func beginsID(n number) bool {
	return len(n) <= 18 && n.beginsProvince() && n.within(6, 18, 20) && n.within(10, 1, 12) && n.within(12, 1, 31)
}

// beginsOldID is for the 15 digits of the first generation. They have no check digit, so the prefecture is checked too.
func beginsOldID(n number) bool {
	return len(n) <= 15 && n.beginsProvince() && (n.within(2, 0, 53) || n.within(2, 90, 90)) && n.within(8, 1, 12) && n.within(10, 1, 31)
}

func likeID(n number) likeness {
	switch {
	case len(n) == 15 && n[14] != checkX && beginsOldID(n):
		return likely
	case len(n) != 18 || !beginsID(n):
		return unlike
	case !passesMod11(n):
		return faint
	case n.pair(6) == 20 && n.pair(8) >= 10: // as a branch's code, a recent day and a serial number would be
		return likely
	}
	return certain
}

// passesMod11 is the ISO 7064 MOD 11-2 check, which GB 11643 uses.
func passesMod11(n number) bool {
	sum := 0
	for _, d := range n {
		sum = (sum*2 + int(d)) % 11
	}
	return sum == 1
}

func beginsMobile(n number) bool {
	rest := n.national()
	if len(rest) < 2 || string(n) == "\x00\x00\x08" {
		return true
	}
	return len(rest) <= 11 && rest[0] == 1 && rest[1] >= 3
}

// unallocated are the second and third digits under which no operator has mobile numbers of 11 digits.
var unallocated = []int{40, 41, 42, 43, 44, 54, 60, 63, 64, 68, 69, 79, 94}

func likeMobile(n number) likeness {
	switch rest := n.national(); {
	case len(rest) != 11 || n[len(n)-1] == checkX || !beginsMobile(n):
		return unlike
	case slices.Contains(unallocated, rest.pair(1)):
		return faint
	}
	return likely
}

// national drops China's calling code, 86 or 0086.
func (n number) national() number {
	switch {
	case n.pair(0) == 86:
		return n[2:]
	case len(n) >= 4 && n.pair(0) == 0 && n.pair(2) == 86:
		return n[4:]
	}
	return n
}
