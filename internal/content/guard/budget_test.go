package guard_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/content/guard"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

func screen(ctx context.Context, body []byte) *call.Fault {
	return masking.For(new(call.Call), guard.MCP, false).Screen(ctx, &relay.Answer{Status: 200, Body: body}, guard.Origin{})
}

func filledTo(size int, before, unit, after string) []byte {
	return []byte(before + strings.Repeat(spell(unit), size/len(spell(unit))) + after)
}

// deepNames puts a list below as many long names as there may be.
var deepNames = strings.Repeat(`{"`+strings.Repeat("n", 1000)+`":`, 250) + "["

func TestAPayloadPastTheBudgetIsRefusedAndTheCauseNamed(t *testing.T) {
	for cause, body := range map[string][]byte{
		"the limit on work":    filledTo(1<<18, deepNames, "CARD,", "0]"+strings.Repeat("}", 250)),
		"the limit on nesting": filledTo(1<<10, "", "[", "]"),
		"guard.binary":         {0xff},
	} {
		if fault := screen(t.Context(), body); fault == nil || fault.Code != "content_refused" || !strings.Contains(fault.Message, cause) {
			t.Errorf("got %v, want %s", fault, cause)
		}
	}
}

// A leaver has left, and counts how often it is asked.
type leaver struct {
	context.Context
	asked int
}

func (l *leaver) Err() error { l.asked++; return context.Canceled }

func TestTheGuardStopsWhenTheCallerLeaves(t *testing.T) {
	for _, body := range [][]byte{filledTo(1<<20, "", "CARD; ", ""), filledTo(1<<20, "[", "0,", "0]")} {
		if fault := screen(t.Context(), body); fault != nil {
			t.Errorf("%.20s: %v", body, fault)
		}
		if gone := (&leaver{Context: t.Context()}); screen(gone, body) == nil || gone.asked != 1 {
			t.Errorf("%.20s was not given up at the first look, of %d", body, gone.asked)
		}
	}
}

// BenchmarkLargeAnswer shows that time and memory for each byte stay level at ten times the size.
func BenchmarkLargeAnswer(b *testing.B) {
	for name, parts := range map[string][3]string{
		"statement":   {"[", `{"card":"CARD","order_ref":"4111111111111111","amount":12345.67,"memo":"午餐"},`, "{}]"},
		"table":       {"phone,total\n", "13812345678,13812345678\n", ""},
		"only cards":  {"", "CARD;", ""},
		"groups":      {"", "622 ", ""},
		"escapes":     {"", `\\\\u003`, ""},
		"broken JSON": {"", `{"a":"`, ""},
		"joined":      {"[", `{"text":"6222"},`, "{}]"},
		"alike":       {"{", `"13812345678":1,`, `"a":1}`},
		"deep names":  {deepNames, "CARD,", "0]"},
	} {
		for _, size := range []int{1 << 20, 10 << 20} {
			b.Run(fmt.Sprintf("%s/%dMiB", name, size>>20), func(b *testing.B) {
				body := filledTo(size, parts[0], parts[1], parts[2])
				b.SetBytes(int64(len(body)))
				for b.ReportAllocs(); b.Loop(); {
					_ = screen(b.Context(), body)
				}
			})
		}
	}
}
