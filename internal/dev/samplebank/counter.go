package samplebank

import (
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

type city struct {
	City string `json:"city" jsonschema:"城市 city"`
}

// A reply is made up, and the same whoever it is about.
type reply = map[string]any

// addCounter adds enough everyday tools to be worth a search. As at many banks, some are described in Chinese and some in English.
func addCounter(server *mcp.Server) {
	offer[account](server, "account_balance", "查询账户的余额和可用余额。", reply{"balance": "33450.00", "currency": "CNY"})
	offer[account](server, "account_transactions", "List an account's recent transactions.", reply{"entries": []reply{{"payee": "华东贸易", "amount": "-12800.00"}}})
	offer[account](server, "report_lost_card", "提交银行卡挂失申请，由柜员确认后生效。", reply{"status": "submitted"})
	offer[customer](server, "repayment_schedule", "查询贷款的还款计划：每期的还款日、本金和利息。", reply{"next_due": "2027-01-20", "instalment": "4312.50"})
	offer[customer](server, "draft_loan_application", "起草一份个人消费贷款申请，留待客户确认。", reply{"status": "draft"})
	offer[customer](server, "risk_aml_screening", "Screen a customer against the anti-money-laundering and sanctions lists.", reply{"matches": 0})
	offer[customer](server, "risk_early_warnings", "查询客户的贷后风险预警信号。", reply{"warnings": []string{}})
	offer[struct{}](server, "exchange_rates", "Today's foreign exchange rates.", reply{"USD/CNY": "7.1042"})
	offer[struct{}](server, "deposit_rates", "查询活期和定期存款的挂牌利率。", reply{"demand": "0.05%", "one_year": "0.95%"})
	offer[city](server, "find_branch", "查找营业网点的地址和营业时间。", reply{"address": "示例路 1 号", "hours": "09:00-17:00"})
}

func offer[In any](server *mcp.Server, name, description string, answer reply) {
	mcp.AddTool(server, &mcp.Tool{Name: name, Description: description}, simply(func(In) (reply, error) { return answer, nil }))
}
