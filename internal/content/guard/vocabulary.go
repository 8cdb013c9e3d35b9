package guard

import (
	"bytes"
	"strings"
	"unicode/utf8"
)

// The most bytes in a term.
const maxTerm, maxChineseTerm = 24, 4 * len("汉")

// vocabulary has the words that banks put next to numbers, in English, in Chinese, and as the pinyin initials
// of core systems' fields. An English term of two words is written as one.
var vocabulary = func() map[string]label {
	terms := map[string]label{}
	for meaning, words := range map[label]string{
		personal: `card pan phone telephone tel mobile cell cellphone msisdn contact call whatsapp hotline helpline
			identity idno idnum idnumber cert nationalid residentid citizenid sfz sfzh zjhm sjh sjhm
			卡 卡片 手机 电话 身份证 证件 身份 联系方式 联系人 致电 拨打 热线 专线 来电 回电 手機 電話 身份證`,

		amount: `amount amt balance bal total subtotal sum price cost fee limit quota principal interest premium tax
			revenue income profit loss sale turnover volume quantity qty asset liability liabilities equity capital debt exposure
			notional outstanding budget salary loans deposit reserve liquidity buffer
			collateral funding proceeds dividend expense earning receivable payable repayable commitment disbursement facility
			gmv worth valuation aum nav pnl rate cash cashflow inflow outflow spent drawn undrawn
			marketvalue facevalue assetvalue parvalue marketcap costbasis progress
			roseto fellto grewto grewfrom rosefrom fellfrom stoodat standsat valuedat amountsto amountedto totalled totaled
			holding borrowing financing funds cashpool provision impairment writeoff writedown surplus deficit shortfall arrears overdraft
			margin ebitda ebit capex opex takings issuance ceiling cap threshold headroom
			inventory goodwill depreciation accrual allowance purchases spend spending gain bookvalue fairvalue netvalue rwa npl
			raised disbursed borrowed invested earned deposited withdrew withdrawn owes owed owing wroteoff writtenoff generated
			roughly nearly almost approximately totalling totaling exceeding upto atleast atmost morethan lessthan upfrom downfrom
			roseby fellby grewby increasedby decreasedby climbedto droppedto
			je jyje ye zhye
			金额 余额 总额 额度 限额 净额 差额 份额 面额 税额 交易额 发生额 销售额 营业额 成交额 保额 敞口 本金 利息 本息 收入 支出 利润
			资产 负债 资本 资金 市值 净值 价值 估值 规模 合计 总计 共计 累计 价格 单价 总价 费用 手续费 保费 工资 存款 贷款 投资 股本
			数量 成交量 汇率 利率 预算 增至 降至 增加 减少 金額 餘額
			额 现金 基金 保证金 准备金 备付金 资本金 租金 头寸 营收 收益 盈利 盈余 亏损 成本 债务 权益 产值 总值 货值 面值 现值 现金流 存量 增量 总量
			上限 下限 缺口 拨备 流动性 授信 融资 投放 募集 放款 提款 出资 增资 计提 核销 回购 流入 流出 净增 增长 下降 结余
			高达 多达 达到 超过 突破 逾 将近 接近 低于 高于 约为 约合 折合 升至 增长至 增长到 下降至 下降到 增加到 减少到 提高到 提高至 提升至`,

		sum: `不足 发放 新增 款 费 价 量 税 资 债 数 盘 池`,

		reference: `ref reference refno rrn arn utr uetr stan serial seq sequence trace tracking waybill nonce uuid guid sku isin imei
			timestamp time date createdat updatedat checksum hash digest confirmationcode toend lsh ddh
			流水 单号 参考号 跟踪号 包号 序号 序列号 批次 凭证 票号 行号 授权码 错误码 验证码 交易码 时间 时间戳 單號`,

		document: `order ord transaction txn trx tx tran trans trade invoice inv receipt ticket batch voucher contract cheque
			confirmation booking shipment po directdebit
			订单 交易 工单 发票 回单 合同 票据 支票 借据 保单 存单 退货单 申请单 缴费单 运单 訂單`,

		subject: `payment pay payout refund transfer remittance wire settlement charge merchant mch terminal ofcredit
			appraisal loan iou bill statement report
			application case claim dispute policy mandate agreement protocol deal quote request req message msg session correlation
			event job task query notify notification auth authorization authorisation approval cancellation journal entry
			biz business product project coupon item flow instruction
			商户 终端 支付 退款 转账 汇款 业务 申请 请求 报文 标识 协议 预约 委托 指令 申报 受理 账单 报告 产品 项目 授权 信用证 保函 税票 文`,

		currency: `cny rmb usd eur hkd gbp jpy aud cad chf sgd yuan dollar euro pound yen cent fen
			¥ ￥ $ € £ 元 万元 亿元 人民币 美元 港币 港元 欧元 日元 英镑`,

		quantity: `due paid requested approved attempted available remaining used net gross debit credit min max minimum maximum average avg`,
		measure:  `reached passed exceeded exceeds topped hit of cameto raisedto increasedto reducedto upsizedto cutto`,

		identifier: `id no nr num nbr number code key 号 号码 號 號碼`,
		serial:     `编号 编码 編號`,

		link: `is was are were be been remains 为 是 达 共 有 约 变更为 调整为 為`,
		filler: `about around now currently still just only will has have value before after in q h fy ytd td th b strong span em
			由 分别 如下 值 了 已 将 仍 还 则 仅 现 目前 大约 预计 剩 剩余`,
	} {
		for word := range strings.FieldsSeq(words) {
			terms[word] = meaning
		}
	}
	return terms
}()

// parties are who a telephone number may belong to, and what it may be used as.
const parties = " officer manager adviser advisor agent desk line team owner holder payee payer recipient sender user login sms text alert alerts to via mr ms mrs "

// wordStart returns where the last word starts, which in camelCase is at a capital.
func wordStart(text []byte) int {
	isSmall := func(at int) bool { return text[at]-'a' < 26 }
	i := len(text)
	for i > 0 && isLetter(text[i-1]) && isSmall(i-1) == isSmall(len(text)-1) {
		i--
	}
	if i > 0 && i < len(text) && isSmall(i) && isLetter(text[i-1]) {
		i--
	}
	return i
}

// lastTerm returns the longest term of the vocabulary that ends a text, and what is before it.
func lastTerm(text []byte) (label, []byte) {
	start := wordStart(text)
	if start == len(text) { // Chinese has no spaces
		for from := max(0, len(text)-maxChineseTerm); from < len(text); from++ {
			if term := vocabulary[string(text[from:])]; term != unlabelled && (text[from] >= utf8.RuneSelf || term == currency) {
				return term, text[:from]
			}
		}
		return unlabelled, text
	}
	if before := bytes.TrimRight(text[:start], " _-"); wordStart(before) < len(before) {
		if term := lookUp(text[wordStart(before):]); term != unlabelled { // of two words
			return term, text[:wordStart(before)]
		}
	}
	if term := lookUp(text[start:]); term != unlabelled {
		return term, text[:start]
	}
	for cut := start + 2; cut <= len(text)-2 && len(text)-start <= maxTerm; cut++ { // as in "orderno"
		if term := lookUp(text[cut:]); term != unlabelled && lookUp(text[start:cut]) != unlabelled {
			return term, text[:cut]
		}
	}
	return unlabelled, text
}

// lookUp takes letters in any case, and a plural for its singular.
func lookUp(words []byte) label {
	if len(words) > maxTerm {
		return unlabelled
	}
	letters := make([]byte, 0, maxTerm)
	for _, c := range words {
		if isLetter(c) {
			letters = append(letters, c|0x20)
		}
	}
	if term := vocabulary[string(letters)]; term != unlabelled {
		return term
	}
	return vocabulary[string(bytes.TrimSuffix(letters, []byte("s")))]
}
