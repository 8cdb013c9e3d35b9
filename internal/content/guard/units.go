package guard

import (
	"bytes"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A unit is a kind of word that follows an amount.
type unit uint8

const (
	noUnit    unit = iota // it only starts like one
	money                 // unless a number or an account follows, to which it then belongs
	counter               // unless it starts a longer word, which Chinese does not show
	plainUnit             // whatever follows
)

var units = map[string]unit{
	"人民币": money, "美元": money, "港币": money, "港元": money, "欧元": money, "日元": money, "英镑": money, "€": money,
	"万": counter, "亿": counter, "圆": counter, "块": counter, "分": counter, "股": counter, "份": counter, "笔": counter, "积分": counter,
	"以内": counter, "以上": counter, "以下": counter, "之多": counter,
	"元": plainUnit, "万元": plainUnit, "亿元": plainUnit, "块钱": plainUnit, "左右": plainUnit, "笔交易": plainUnit,
	"shares out": plainUnit, "shares of": plainUnit, "shares at": plainUnit, "shares in": plainUnit, "shares.": plainUnit,
	"元先生": noUnit, "元女士": noUnit, "元经理": noUnit, "元朗": noUnit, "元旦": noUnit, "元宵": noUnit,
}

// accounts are what a currency may describe.
var accounts = []string{"account", "card", "账户", "卡"}

// unitStarts are the texts that more could make a unit of, or another word.
var unitStarts = func() map[string]bool {
	starts := map[string]bool{}
	add := func(unit string) {
		for end := range unit {
			starts[unit[:end]] = true
		}
	}
	addMoney := func(name string) {
		for _, account := range accounts {
			add(name + account)
			add(name + " " + account)
		}
	}
	for name, kind := range units {
		if add(name); kind == money {
			addMoney(name)
		} else if kind == counter {
			starts[name] = true
		}
	}
	for term, meaning := range vocabulary {
		if meaning == currency && isLetter(term[0]) {
			addMoney(term)
		}
	}
	return starts
}()

// startsWithUnit reports whether the text after a number makes an amount of it.
func startsWithUnit(text []byte) bool {
	if len(text) > 1 && (text[0] == '.' || text[0]|0x20 == 'e') && (isDigit(text[1]) || text[0] != '.' && text[1] == '+') {
		return true
	}
	switch kind, rest := cutUnit(bytes.TrimLeft(text, " *")); kind {
	case money:
		rest = bytes.ToLower(bytes.TrimPrefix(rest, []byte(" ")))
		return len(rest) == 0 || !isDigit(rest[0]) && !slices.ContainsFunc(accounts, func(account string) bool { return bytes.HasPrefix(rest, []byte(account)) })
	case counter:
		next, _ := utf8.DecodeRune(rest)
		return !unicode.Is(unicode.Han, next) || strings.ContainsRune("的整", next)
	default:
		return kind == plainUnit
	}
}

// cutUnit takes the longest that starts a text.
func cutUnit(text []byte) (_ unit, rest []byte) {
	size := 0
	for size < len(text) && isLetter(text[size]) {
		size++
	}
	if lookUp(text[:size]) == currency {
		return money, text[size:]
	}
	for size = min(len(text), maxChineseTerm); size > 0; size-- {
		if kind, known := units[string(text[:size])]; known {
			return kind, text[size:]
		}
	}
	return noUnit, text
}

// mayStartUnit reports whether more text could change what startsWithUnit says.
func mayStartUnit(text []byte) bool {
	if string(text) == "." {
		return true
	}
	return unitStarts[string(bytes.ToLower(bytes.TrimLeft(text, " *")))]
}
