package a2a_test

import (
	"runtime"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

func TestLongListsAreReadInPlace(t *testing.T) {
	for name, item := range map[string]string{"parts": "{}", "referenceTaskIds": `""`} {
		body := []byte(`{"message":{"` + name + `":[` + strings.Repeat(item+",", 1<<17) + item + `]}}`)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		op, fault := a2a.Protocol{}.Decode(call.Request{Method: "POST", Path: "/message:send", Header: map[string]string{a2a.VersionHeader: "1.0"}, Body: body})
		runtime.ReadMemStats(&after)
		if took := int(after.TotalAlloc - before.TotalAlloc); took > len(body) {
			t.Errorf("%s: a body of %d bytes took %d", name, len(body), took)
		}
		if refused := fault != nil || len(op.Tasks) > call.MaxTasks; refused != (name != "parts") {
			t.Errorf("%s: got %d tasks, and %v", name, len(op.Tasks), fault)
		}
	}
}
