package pipeline_test

import (
	"strings"
	"testing"
)

// withBalance gives the tool "balance", whose arguments are bound, other schemas.
func withBalance(schemas string) func(catalogued) {
	return func(c catalogued) { c.tools[1] = `{"name":"balance",` + schemas + `}` }
}

func customerIsOptional(c catalogued) {
	c.folder.Edit("tools.yaml", "optional: [", "optional: [customer, ")
}

func TestNullableBindsAsAListOfTypesDoes(t *testing.T) {
	for name, types := range map[string]string{"nullable": `"type":"string","nullable":true`, "list": `"type":["string","null"]`} {
		t.Run(name, func(t *testing.T) {
			c := startCatalogued(t, true, customerIsOptional,
				withBalance(`"inputSchema":{"properties":{"customer":{`+types+`},"account":{`+types+`,"enum":["A"]},"amount":{`+types+`}}}`),
				func(c catalogued) { c.caller.Customer, c.caller.Accounts = "C1", of("A") })
			for arguments, want := range map[string]string{
				`{"customer":null,"amount":null}`:   "200 ",
				`{"customer":"C2"}`:                 "403 denied",
				`{"customer":null,"Customer":"C2"}`: "400 spelt another way",
				`{"amount":"-1"}`:                   "400 amount",
			} {
				c.gives(want, calling("balance", arguments))
			}
			c.gives("200 #/properties/account/enum", calling("balance", `{"account":null}`))
		})
	}
}

func TestCostlySchemasAreDecidedOrRefusedInBothDirections(t *testing.T) {
	node := func(op string) string {
		return `{"type":"object","properties":{"op":{"const":"` + op + `"},"args":{"items":{"$ref":"#/properties/filter"}}}}`
	}
	schema := `{"properties":{"filter":{"oneOf":[` + node("and") + `,` + node("or") + `,{"type":"string"}]},"name":{"not":{"pattern":"^(?=a)(a|aa)+\\1$"}}}}`
	filter := func(leaf string) string {
		return `{"filter":` + strings.Repeat(`{"op":"and","args":[`, 30) + leaf + strings.Repeat(`]}`, 30) + `}`
	}
	stalling := `{"name":"` + strings.Repeat("a", 80) + `!"}`

	c := startCatalogued(t, true, customerIsOptional, withBalance(`"inputSchema":`+schema+`,"outputSchema":`+schema))
	c.gives("200 cny", calling("balance", filter(`"a"`)))
	c.gives("200 arguments/filter"+strings.Repeat("/args/0", 30)+" breaks", calling("balance", filter("1")))
	c.gives("400 too_complex", calling("balance", stalling))
	for structured, want := range map[string]string{filter(`"a"`): "200 filter", filter("1"): "502 upstream_error", stalling: "502 upstream_error"} {
		c.set(func() { c.result = `{"structuredContent":` + structured + `}` })
		c.gives(want, calling("balance", "{}"))
	}
	c.Log.Await(t, "over its budget")
}
