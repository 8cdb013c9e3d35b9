package main

import (
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// allocation returns the bytes that the gateway takes from its heap during a call.
func (o *operator) allocation(call func()) float64 {
	total := func() float64 {
		return testkit.Must(strconv.ParseFloat(regexp.MustCompile(`(?m)^go_memstats_alloc_bytes_total (.*)`).FindStringSubmatch(o.get("/metrics", 200))[1], 64))
	}
	before := total()
	call()
	return total() - before
}

func TestSchemasAreCheckedWithinABudget(t *testing.T) {
	t.Parallel()
	union := func(keyword, op string) string {
		node := `{"type":"object","required":["op","args"],"properties":{"op":` + op + `,"args":{"type":"array","items":{"$ref":"#/$defs/filter"}}}}`
		return `{"type":"object","properties":{"filter":{"$ref":"#/$defs/filter"}},"$defs":{"filter":{"` + keyword + `":[` +
			strings.ReplaceAll(node, "OP", "and") + "," + strings.ReplaceAll(node, "OP", "or") + `,{"type":"string"}]}}}`
	}
	var lengths []string
	for i := range 1000 {
		lengths = append(lengths, fmt.Sprintf(`{"maxLength":%d}`, i))
	}
	tool := func(name, schema string) string { return `{"name":"` + name + `","inputSchema":` + schema + `}` }
	b := newBranch(t, tool("one", union("oneOf", `{"const":"OP"}`)), tool("any", union("anyOf", `{"pattern":"^OP$"}`)), tool("object", `{"type":"object"}`),
		tool("costly", `{"type":"object","properties":{"a":{"items":{"allOf":[`+strings.Join(lengths, ",")+`]}}}}`))
	b.pinTools("one, any, object, costly")
	o, c := b.operate(), b.customer()
	nest := func(before, leaf, after string, depth int) string {
		return strings.Repeat(before, depth) + leaf + strings.Repeat(after, depth)
	}
	hangUp := func(tool, arguments string) (outcome string) {
		request, conn := c.sign("POST /mcp", toolCall(tool, arguments)), testbed.Dial(t, b.gateway)
		testkit.Must(io.WriteString(conn, request.Wire()))
		_ = conn.Close()
		testkit.Eventually(t, "the call is in the audit log", func() bool {
			outcome = b.audit(0, "", "search", "--json", "--request", request.Digest().String())
			return outcome != ""
		})
		return outcome
	}

	t.Run("a recursive union", func(t *testing.T) {
		c.t = t
		for _, tool := range []string{"one", "any"} {
			for _, depth := range []int{24, 30, 120} {
				for _, node := range [][2]string{{`{"op":"and","args":[`, `]}`}, {`{"args":["x",`, `],"op":"or"}`}} {
					c.calls("200 .*done", tool, `{"filter":`+nest(node[0], `"a"`, node[1], depth)+`}`)
					c.calls(`200 .*arguments/filter/args/.*"isError":true`, tool, `{"filter":`+nest(node[0], `1`, node[1], depth)+`}`)
				}
			}
		}
	})
	t.Run("a caller that hangs up", func(t *testing.T) {
		matches(t, hangUp("one", `{"filter":`+nest(`{"op":"and","args":[`, `1`, `]}`, 24)+`}`), `"result":"refused"`)
		if got := hangUp("costly", `{"a":[1`+strings.Repeat(",1", 1_000_000)+`]}`); !strings.Contains(got, `"result":"refused"`) || strings.Contains(got, "too_complex") {
			t.Errorf("the check did not stop before its budget: %s", got)
		}
	})
	t.Run("past the budget", func(t *testing.T) {
		c.t = t
		c.calls("400 .*too_complex", "costly", `{"a":[1`+strings.Repeat(",1", 10_000)+`]}`)
	})
	t.Run("3.7 MiB of arguments", func(t *testing.T) {
		c.t = t
		for name, item := range map[string]string{"nested": nest(`{"a":[`, "1", `]}`, 100), "brackets": nest("[", "", "]", 200), "numbers": "1"} {
			arguments := `{"a":[` + strings.Repeat(item+",", 3788<<10/(len(item)+1)) + item + `]}`
			carrying := o.allocation(func() { c.gets("200 ", "POST /http/plain", arguments) })
			checking := o.allocation(func() { c.calls("200 .*done", "object", arguments) }) - carrying
			size := float64(len(arguments))
			if t.Logf("%s: %.1f times the body to carry it, and %.1f more to check it", name, carrying/size, checking/size); checking > 10*size {
				t.Fail()
			}
		}
	})
}
