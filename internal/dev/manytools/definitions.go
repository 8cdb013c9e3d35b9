package manytools

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

var (
	verbs = strings.Fields("get list find check create update cancel export approve estimate")
	nouns = strings.Fields(`account balance statement loan mortgage card limit rate deposit transfer payee invoice customer branch fund bond
		quote order fee report risk collateral guarantee schedule tax voucher ledger policy claim contract`)
	english = append(strings.Fields(`the of a for and that with by in its each given current monthly pending overdue corporate retail foreign annual
		returns shows includes excludes amount currency date period status history summary details owner product channel interest repayment`), nouns...)
	chinese = strings.Fields(`查询 客户 账户 的 余额 明细 贷款 额度 利率 存款 转账 收款人 发票 网点 基金 债券 报价 订单 手续费 报告 风险 抵押 担保 还款 计划
		税务 凭证 台账 保单 理赔 合同 返回 指定 当前 每月 逾期 对公 个人 外币 年度 金额 币种 日期 状态 历史 汇总 产品 渠道 审批 授信`)
	syllables = strings.Fields("ba ce di fo gu han jin ko lu men nor pa qi ren so tan ul ver wen xi yo zu ter sil mar")
	types     = []string{"string", "string", "integer", "number", "boolean"}
)

func randomOf(server, tool int) *rand.Rand {
	return rand.New(rand.NewPCG(uint64(server), uint64(tool)))
}

func pick(random *rand.Rand, from []string) string { return from[random.IntN(len(from))] }

func nameFrom(random *rand.Rand, tool int) string {
	return fmt.Sprintf("%s_%s_%s_%d", pick(random, verbs), pick(random, nouns), pick(random, nouns), tool)
}

// Tool returns the name by which callers know one.
func Tool(server, tool int) string {
	return Name(server) + "_" + nameFrom(randomOf(server, tool), tool)
}

// Definition returns a tool's as its server gives it, after so many changes. Half of the servers write Chinese. No argument is required.
func Definition(server, tool, revision int) []byte {
	random := randomOf(server, tool)
	name, inChinese := nameFrom(random, tool), server%2 == 1
	description := sentence(random, 36, inChinese) + strings.Repeat(" Revised.", revision)
	parameters := make([]string, 4+random.IntN(4))
	for i := range parameters {
		parameters[i] = fmt.Sprintf(`"%s_%d":{"type":%q,"description":%q}`, pick(random, nouns), i, pick(random, types), sentence(random, 9, inChinese))
	}
	return fmt.Appendf(nil, `{"name":%q,"description":%q,"inputSchema":{"type":"object","properties":{%s}},"annotations":{"readOnlyHint":true}}`,
		name, description, strings.Join(parameters, ","))
}

// sentence has a rare word among every six or so, as real ones have the names of products and systems.
func sentence(random *rand.Rand, length int, inChinese bool) string {
	words := make([]string, length)
	for i := range words {
		switch rare := random.IntN(6) == 0; {
		case inChinese && rare:
			words[i] = string([]rune{'一' + random.Int32N(200), '一' + random.Int32N(200)})
		case inChinese:
			words[i] = pick(random, chinese)
		case rare:
			words[i] = pick(random, syllables) + pick(random, syllables) + pick(random, syllables)
		default:
			words[i] = pick(random, english)
		}
	}
	if inChinese {
		return strings.Join(words, "") + "。"
	}
	return strings.Join(words, " ") + "."
}
