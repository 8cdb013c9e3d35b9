package a2arpc

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

var (
	otherCharset = regexp.MustCompile(`(?i)charset.*utf[-_]?(7|16|32)`)
	// anyMethod matches those of every version, also the ones that are not served.
	anyMethod = regexp.MustCompile(`(?i)^((message|tasks|agent)/.*|Send(Streaming)?Message|(Get|Cancel|SubscribeTo)Task|ListTasks|GetExtendedAgentCard|.*PushNotificationConfigs?)$`)
)

// MayBeCall reports whether the laxest of servers could find a JSON-RPC call of A2A in a
// request. That is so of any body which a server would decode and we do not.
func MayBeCall(header map[string]string, body []byte) bool {
	if len(body) == 0 {
		return false
	}
	_, coded := header["content-encoding"]
	if coded || otherCharset.MatchString(header["content-type"]) || isWideJSON(body) {
		return true
	}
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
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

func namesMethod(object []byte) bool {
	for name, value := range jsonscan.Members(object) {
		if strings.EqualFold(string(name), "method") && anyMethod.Match(jsonscan.Text(value)) {
			return true
		}
	}
	return false
}
