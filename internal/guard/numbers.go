package guard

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

var kinds = [...]struct {
	// begins is given at least three digits, and reports whether they are a number or the start of one.
	begins func(number) bool
	// complete is given what begins has accepted.
	complete func(number) bool
}{
	Card:     {beginsCard, completesCard},
	IDNumber: {beginsID, completesID},
	Mobile:   {beginsMobile, func(n number) bool { return len(n.national()) == 11 && n[len(n)-1] != checkX }},
}

func (n number) pair(at int) int { return int(n[at])*10 + int(n[at+1]) }

// beginsCard leaves out Unix times, which start with 1, and dates, which start with 20.
func beginsCard(n number) bool { return len(n) <= 19 && n.pair(0) >= 22 }

// completesCard is the Luhn check.
func completesCard(n number) bool {
	sum := 0
	for i, d := range n {
		if (len(n)-i)%2 == 0 {
			d = d*2%10 + d/5
		}
		sum += int(d)
	}
	return len(n) >= 14 && n[len(n)-1] != checkX && sum%10 == 0
}

// beginsID checks the province, and as much of the date of birth as there is.
func beginsID(n number) bool {
	within := func(at, least, most int) bool { return len(n) < at+2 || least <= n.pair(at) && n.pair(at) <= most }
	return len(n) <= 18 && within(0, 11, 83) && within(6, 18, 20) && within(10, 1, 12) && within(12, 1, 31)
}

// completesID is the ISO 7064 MOD 11-2 check, which GB 11643 uses.
func completesID(n number) bool {
	sum := 0
	for _, d := range n {
		sum = (sum*2 + int(d)) % 11
	}
	return len(n) == 18 && sum == 1
}

func beginsMobile(n number) bool {
	rest := n.national()
	if len(rest) < 2 || string(n) == "\x00\x00\x08" {
		return true
	}
	return len(rest) <= 11 && rest[0] == 1 && rest[1] >= 3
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
