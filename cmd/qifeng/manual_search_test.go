package main

import "strings"

func walkSearch(r *reader) {
	r.swapPorts()
	r.enter("init", "offers search_tools")
	r.start("serve")
	r.enter("ask()", silently)
	if first := r.enter("征信", `"structuredContent":.*?"name":"(\w+)"`); first != "credit_report" {
		r.t.Errorf("%s comes first", first)
	}
	if shown := r.enter("征信", `.*"structuredContent".*`); strings.Contains(shown, "credit") {
		r.t.Errorf("the customer is shown %s", shown)
	}
	r.enter("贷多少钱", `"name":"loan_limit"`)
	r.enter("call_tool", "200000.00")
	r.enter("tools search", "credit_report +it is for the roles relationship_manager")
}

func walkRecall(r *reader) {
	r.enter("--halves", `qifeng`)
	r.swap("DIR", searchSetOf(r.t, `{"query":"walnut","relevant":["a"]}`+"\n"+`{"query":"pebble","relevant":["b"]}`))
	r.enter("--set", `qifeng +1\.000`)
}
