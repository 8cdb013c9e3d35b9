package jsonscan

import "iter"

// Elements yields the raw value of each element. It stops where the text stops looking like a list.
func Elements(list []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest, more := cut(list, '['); more; rest, more = cut(rest, ',') {
			var value []byte
			if value, rest = nextValue(rest); len(value) == 0 || !yield(value) {
				return
			}
		}
	}
}
