package a2arpc_test

import (
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/protocol/a2arpc"
)

func TestWhatAServerMayTakeForACall(t *testing.T) {
	const json, utf7 = "application/json", `{"+AG0-ethod":"tasks+AC8-get"}`
	for want, requests := range map[bool][][2]string{
		true: {
			// Express decodes these as UTF-7.
			{json + "; charset=utf-7", utf7}, {json + "; charset=utf--7", utf7}, {json + `; charset="utf\-7"`, utf7}, {json + "; charset=utf-8; charset=utf-.7", utf7},
			{json + "; charset=IBM037", "\xc0\xd0"},
			// In GBK the backslash is the second half of a character.
			{json + "; charset=GBK", `{"a":"中\","method":"GetTask"}`},
			// Gson, which the Java SDK uses, reads all of these.
			{json, `{method:SendMessage}`}, {json, `{'method':'tasks\/get'}`}, {json, `{"method"="Get\u0054ask"}`},
			{json, `/**/{"method":"ListTasks"}`}, {json, "#\n" + `{"method":"CancelTask"}`}, {json, ")]}'\n" + `{"method":"message/send"}`},
			{json, `{"method":[["SendMessage"]]}`},
			{"", `{"n":NaN,"method":"GetTask"}`}, {"", `{"method":"GetTask"} more`},
		},
		false: {
			{json + `; Charset="UTF-8"`, `{"method":"rates","note":"GetTask"}`},
			{json + ";charset=gbk", "{\"method\":\"rates\",\"name\":\"\xd5\xc5\"}"},
			{"application/x-ndjson", `{"method":"rates"}` + "\n" + `{"a":"\u003c\u00e9"}`},
			{"text/csv; charset=windows-1252", "id,link\n1,tasks/7\n"},
			{json, `{"method":"rates"`},
		},
	} {
		for _, r := range requests {
			if got := a2arpc.MayBeCall(map[string]string{"content-type": r[0]}, []byte(r[1])); got != want {
				t.Errorf("%q: got %t", r, got)
			}
		}
	}
}
