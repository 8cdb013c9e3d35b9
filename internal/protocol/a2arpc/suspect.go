package a2arpc

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// maxMethod is longer than any method's name.
const maxMethod = 64

var (
	// anyMethod matches those of every version, also the ones that are not served.
	anyMethod = regexp.MustCompile(`(?i)^((message|tasks|agent)/.*|Send(Streaming)?Message|(Get|Cancel|SubscribeTo)Task|ListTasks|GetExtendedAgentCard|.*PushNotificationConfigs?)$`)
	// Each of those has one of these in it, however it is escaped. A pattern would take seconds on a large body.
	methodMarks = bytes.Fields([]byte(`message/ tasks/ agent/ message\/ tasks\/ agent\/ \u002f \u004 \u005 \u006 \u007
		sendmessage sendstreamingmessage gettask canceltask subscribetotask listtasks getextendedagentcard pushnotificationconfig`))

	// These match a charset in lower case: ours, and the others in which ASCII letters are themselves.
	utf8Charset  = regexp.MustCompile(`charset="?utf-?8"?\s*(;|$)`)
	asciiCharset = regexp.MustCompile(`charset="?(us-ascii|iso-8859-\d+|windows-125\d|gb(k|2312|18030)|big5|shift_jis|euc-(jp|kr))"?\s*(;|$)`)
)

// MayBeCall reports whether the laxest of servers could find a JSON-RPC call of A2A in a
// request. That is so of any body which a server would decode and we do not.
func MayBeCall(header map[string]string, body []byte) bool {
	if len(body) == 0 {
		return false
	}
	_, coded := header["content-encoding"]
	unlessUTF8 := utf8Charset.ReplaceAllString(strings.ToLower(header["content-type"]), "")
	if coded || strings.Contains(asciiCharset.ReplaceAllString(unlessUTF8, ""), "charset") || isWideJSON(body) {
		return true
	}
	body = bytes.TrimLeft(body, "\ufeff \t\r\n")
	if strings.Contains(unlessUTF8, "charset") || !json.Valid(body) { // so a server's members need not be ours
		return beginsAsLaxJSON(body) && hasMethodMark(body)
	}
	for item := range jsonscan.Elements(body) {
		if namesMethod(item) {
			return true
		}
	}
	return namesMethod(body)
}

// isWideJSON reports whether a body begins as an object or a list does in UTF-16 or UTF-32, which Python detects.
func isWideJSON(body []byte) bool {
	text := bytes.TrimLeft(body, "\x00\xfe\xff \t\r\n")
	return bytes.IndexByte(body[:min(4, len(body))], 0) >= 0 && len(text) > 0 && (text[0] == '{' || text[0] == '[')
}

// beginsAsLaxJSON allows for the comments and the prefix that Gson skips.
func beginsAsLaxJSON(body []byte) bool {
	return len(body) > 0 && bytes.ContainsAny(body[:1], "{[/#)")
}

func hasMethodMark(text []byte) bool {
	text = bytes.ToLower(text)
	return slices.ContainsFunc(methodMarks, func(mark []byte) bool { return bytes.Contains(text, mark) })
}

func namesMethod(object []byte) bool {
	for name, value := range jsonscan.Members(object) {
		if !strings.EqualFold(string(name), "method") {
			continue
		}
		// Gson takes a list of one string for that string.
		if text := jsonscan.Text(value); len(text) <= maxMethod && anyMethod.Match(text) || value[0] == '[' && hasMethodMark(value) {
			return true
		}
	}
	return false
}
