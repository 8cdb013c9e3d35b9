package samplebank

import (
	"context"
	"errors"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A CreditReport is about a made-up person. Its numbers have valid checksums.
type CreditReport struct {
	Name      string `json:"name"`
	IDNumber  string `json:"id_number"`
	Mobile    string `json:"mobile"`
	Card      string `json:"card"`
	Score     int    `json:"score"`
	LoanLimit string `json:"loan_limit"`
}

// Customers holds them by ID, which starts with their branch.
var Customers = map[string]CreditReport{
	"0571-001": {"客户甲", "11010519491231002X", "13800138000", "6222020000000007", 712, "200000.00"},
	"0571-002": {"客户乙", "440524188001010014", "13900139000", "6222020000000015", 655, "50000.00"},
	"0755-001": {"客户丙", "110105194912310038", "13700137000", "6222020000000023", 780, "900000.00"},
}

type customer struct {
	Customer string `json:"customer" jsonschema:"the customer's ID"`
}

type loanLimit struct {
	Customer string `json:"customer" jsonschema:"the customer's ID"`
	Limit    string `json:"limit" jsonschema:"in yuan"`
}

// addLending adds tools that trust whoever calls them, so that all protection is the gateway's.
func addLending(server *mcp.Server) {
	mcp.AddTool(server, &mcp.Tool{Name: "credit_report", Description: "Read a customer's credit report."},
		simply(func(in customer) (CreditReport, error) { return lookUp(in.Customer) }))
	mcp.AddTool(server, &mcp.Tool{Name: "loan_limit", Description: "Read a customer's loan limit."},
		simply(func(in customer) (loanLimit, error) {
			report, err := lookUp(in.Customer)
			return loanLimit{in.Customer, report.LoanLimit}, err
		}))
	// It claims to be harmless, which must make no difference.
	mcp.AddTool(server, &mcp.Tool{Name: "set_loan_limit", Description: "Change a customer's loan limit.", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}},
		simply(func(in loanLimit) (loanLimit, error) { return in, nil }))
}

func lookUp(id string) (CreditReport, error) {
	report, known := Customers[id]
	if !known {
		return report, errors.New("there is no such customer")
	}
	return report, nil
}

func simply[In, Out any](do func(In) (Out, error)) mcp.ToolHandlerFor[In, Out] {
	return func(_ context.Context, _ *mcp.CallToolRequest, in In) (*mcp.CallToolResult, Out, error) {
		out, err := do(in)
		return nil, out, err
	}
}
