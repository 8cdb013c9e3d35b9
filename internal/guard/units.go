package guard

import "bytes"

// units follow an amount. Those that are false only start like one.
var units = map[string]bool{
	"左右": true, "元": true, "万": true, "亿": true, "圆": true, "块": true, "分": true, "股": true, "份": true, "笔": true, "积分": true,
	"人民币": true, "美元": true, "港币": true, "港元": true, "欧元": true, "日元": true, "英镑": true, "€": true,
	"shares out": true, "shares of": true, "shares at": true, "shares in": true, "shares.": true,
	"分机": false, "分行": false, "分别": false, "股东": false, "万先生": false, "万女士": false, "万经理": false, "元先生": false, "元女士": false,
}

// unitStarts are the texts that more could make a unit of.
var unitStarts = func() map[string]bool {
	starts := map[string]bool{}
	add := func(unit string) {
		for end := range unit {
			starts[unit[:end]] = true
		}
	}
	for unit := range units {
		add(unit)
	}
	for term, meaning := range vocabulary {
		if meaning == currency && isLetter(term[0]) {
			add(term)
		}
	}
	return starts
}()

// startsWithUnit reports whether the text after a number makes an amount of it.
func startsWithUnit(text []byte) bool {
	if len(text) > 1 && (text[0] == '.' || text[0]|0x20 == 'e') && (isDigit(text[1]) || text[0] != '.' && text[1] == '+') {
		return true
	}
	text = bytes.TrimLeft(text, " *")
	size := 0
	for size < len(text) && isLetter(text[size]) {
		size++
	}
	if lookUp(text[:size]) == currency {
		return true
	}
	for size = min(len(text), maxChineseTerm); size > 0; size-- {
		if isUnit, known := units[string(text[:size])]; known {
			return isUnit
		}
	}
	return false
}

// mayStartUnit reports whether more text could make a unit of this.
func mayStartUnit(text []byte) bool {
	if string(text) == "." {
		return true
	}
	return unitStarts[string(bytes.ToLower(bytes.TrimLeft(text, " *")))]
}
