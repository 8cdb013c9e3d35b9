package guard

import (
	"bytes"
	"encoding/base64"
	"strings"
	"unicode/utf8"
)

const dataURLMark = ";base64,"

// decodeBase64 takes either alphabet, with or without padding. It returns no text unless that is what the bytes are.
func decodeBase64(encoded []byte) (text []byte, encoding *base64.Encoding) {
	if encoding = base64.StdEncoding; bytes.ContainsAny(encoded, "-_") {
		encoding = base64.URLEncoding
	}
	if encoded = bytes.TrimSpace(encoded); bytes.IndexByte(encoded, '=') < 0 && len(encoded)%4 != 0 {
		encoding = encoding.WithPadding(base64.NoPadding)
	}
	text, err := encoding.AppendDecode(nil, encoded)
	if err != nil || !isText(text) || bytes.ContainsFunc(text, isControl) {
		return nil, nil
	}
	return text, encoding
}

func isControl(r rune) bool { return r < '\t' || '\r' < r && r < ' ' }

// mayBeBase64 rules out most strings by their start.
func mayBeBase64(text []byte) bool {
	var start [9]byte
	if len(text) < base64.RawStdEncoding.EncodedLen(shortest) || !isLetter(text[0]) && text[0]-'5' > 2 { // as ASCII and Chinese start
		return false
	}
	_, err := base64.StdEncoding.Decode(start[:], text[:12])
	return err == nil && !bytes.ContainsFunc(start[:], isControl) && utf8.Valid(start[:len(bytes.TrimRightFunc(start[:], isCutShort))])
}

func isCutShort(r rune) bool { return r == utf8.RuneError }

// findBase64 inspects a text that is all base64, or else its data: URLs.
func (in *inspector) findBase64(s span) {
	text := in.text[s.from:s.to]
	if mayBeBase64(text) && !in.isAt(in.dialect.handles) {
		in.decode(s, text)
	}
	for at := bytes.IndexByte(text, dataURLMark[0]); at >= 0; {
		mark := bytes.Index(text[at:], []byte(dataURLMark))
		if mark < 0 {
			return
		}
		from := at + mark + len(dataURLMark)
		at = len(text) - len(bytes.TrimLeft(trimBase64(text[from:]), "="))
		if data := (span{s.from + from, s.from + at}); at > from && in.decode(data, text[from:at]) == nil && !in.isIcon() {
			in.refuse(data, in.found)
		}
	}
}

// isIcon is true where MCP and A2A have the picture of a server, a tool or an agent.
func (in *inspector) isIcon() bool {
	return in.dialect != Plain && (Path{"icons", "src"}.matches(in.names) || Path{"iconUrl"}.matches(in.names))
}

// decode inspects the text that a span encodes, and returns it. It returns nil for any other bytes.
func (in *inspector) decode(s span, encoded []byte) []byte {
	text, encoding := decodeBase64(encoded)
	if text == nil || in.layer == maxLayers {
		return nil
	}
	tracked := in.tracked
	in.tracked = false
	edits := in.inspectLayer(text, nil)
	if in.tracked = tracked; len(edits) > 0 {
		in.found.add(edit{span: s, with: encoding.EncodeToString(applyEdits(text, edits))})
	}
	for _, e := range edits {
		if e.rule != "" { // for the tally
			in.found.add(edit{span: span{s.to, s.to}, rule: e.rule})
		}
	}
	return text
}

// file inspects one of a protocol's own base64 strings.
func (in *inspector) file(s span) {
	text := in.decode(s, unescape(nil, in.text[s.from:s.to]))
	if text == nil || in.dialect == A2A && !in.endsCleanly(text) {
		in.refuse(s, in.found)
	}
}

// endsCleanly reports whether nothing could be missed if a file went on in another part.
func (in *inspector) endsCleanly(text []byte) bool {
	last, _ := utf8.DecodeLastRune(bytes.TrimRight(text, " -"))
	_, _, isDigit := digitOf(last)
	return last == '\n' || isWholeJSON(text, false) || len(in.paths) == 0 && !isDigit
}

// splitsDataURL takes a thread's next piece, and reports whether it has data of a URL that began in an earlier one.
func (t *thread) splitsDataURL(piece []byte) bool {
	comma := bytes.IndexByte(piece, ',')
	if !t.inDataURL && comma < 0 {
		return false
	}
	endsInMark := func(start []byte) bool {
		before := make([]byte, 0, 3*len(dataURLMark))
		for _, text := range [...][]byte{t.lead.words, t.tail, start} {
			before = append(before, lastBytes(text, len(dataURLMark))...)
		}
		return bytes.HasSuffix(before, []byte(dataURLMark))
	}
	rest := trimBase64(piece)
	splits := t.inDataURL && len(rest) < len(piece) && !bytes.HasPrefix(rest, []byte(":")) // which is another URL
	if len(rest) > 0 {
		splits = splits || 0 <= comma && comma+1 < len(dataURLMark) && endsInMark(piece[:comma+1])
		comma = bytes.LastIndexByte(piece, ',')
		t.inDataURL = comma >= 0 && endsInMark(piece[:comma+1]) && len(trimBase64(piece[comma+1:])) == 0
	}
	return splits
}

// trimBase64 returns a text without the base64 that it starts with. Padding stays.
func trimBase64(text []byte) []byte {
	for len(text) > 0 && (isLetter(text[0]) || isDigit(text[0]) || strings.IndexByte("+/-_", text[0]) >= 0) {
		text = text[1:]
	}
	return text
}
