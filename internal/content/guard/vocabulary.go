package guard

import (
	"bytes"
	"strings"
	"unicode/utf8"
)

// The most bytes in a term.
const maxTerm, maxChineseTerm = 24, 4 * len("汉")

// glossary has the words that banks put next to numbers, in English, in Chinese, and as the pinyin initials
// of core systems' fields. An English term of two words is written as one.
var glossary = map[label]string{
	personal: `card pan phone telephone tel mobile cell cellphone msisdn contact call whatsapp hotline helpline directory phonebook identity
		idno idnum idnumber cert nationalid residentid citizenid sfz sfzh zjhm sjh sjhm
		卡 卡片 手机 电话 身份证 证件 身份 联系方式 联系人 致电 拨打 热线 专线 来电 回电 通讯录 手機 電話 身份證`,

	amount: `amount amt balance bal total subtotal sum price cost fee limit quota principal interest premium tax revenue income profit loss
		sale turnover volume quantity qty asset liability liabilities equity capital debt exposure notional outstanding budget salary loans
		deposit reserve liquidity buffer collateral funding proceeds dividend expense earning receivable payable repayable commitment
		disbursement facility gmv worth valuation aum nav pnl rate cash cashflow inflow outflow spent drawn undrawn marketvalue facevalue
		assetvalue parvalue marketcap costbasis progress roseto fellto grewto grewfrom rosefrom fellfrom stoodat standsat valuedat amountsto
		amountedto totalled totaled holding borrowing financing funds cashpool provision impairment writeoff writedown surplus deficit
		shortfall arrears overdraft margin ebitda ebit capex opex takings issuance ceiling cap threshold headroom inventory goodwill
		depreciation accrual allowance purchases spend spending gain bookvalue fairvalue netvalue rwa npl raised disbursed borrowed invested
		earned deposited withdrew withdrawn owes owed owing wroteoff writtenoff generated roughly nearly almost approximately totalling
		totaling exceeding upto atleast atmost morethan lessthan upfrom downfrom roseby fellby grewby increasedby decreasedby climbedto
		droppedto borrow invest redeem redeemed underwrote underwritten guaranteed allotted utilised utilized accrued impaired provisioned
		securitised securitized injected drained swept netted hedged rolledover boughtback accountedfor makeup makesup madeup runto runsto
		ranto comesto addsupto estimatedat cappedat peakedat pricedat redemption drawdown utilisation utilization recoveries obligation
		subsidy subsidies remittances outlay expenditure liab lmt ntnl mtm npv ead ecl hqla cet nii tpv enterprisevalue collateralvalue
		presentvalue contractvalue loanbook netpay je ye losses amountto refinance financed refinanced turnedover setaside creditline
		advances cometo claimvalue dealvalue tradevalue netassets settled
		金额 余额 总额 额度 限额 净额 差额 份额 面额 税额 交易额 发生额 销售额 营业额 成交额 保额 敞口 本金 利息 本息 收入 支出 利润 资产
		负债 资本 资金 市值 净值 价值 估值 规模 合计 总计 共计 累计 价格 单价 总价 费用 手续费 保费 工资 存款 贷款 投资 股本 数量 成交量
		汇率 利率 预算 增至 降至 增加 减少 金額 餘額 额 现金 基金 保证金 准备金 备付金 资本金 租金 头寸 营收 收益 盈利 盈余 亏损 成本 债务
		权益 产值 总值 货值 面值 现值 现金流 存量 增量 总量 上限 下限 缺口 拨备 流动性 授信 融资 投放 募集 放款 提款 出资 增资 计提 核销
		回购 流入 流出 净增 增长 下降 结余 高达 多达 达到 超过 突破 逾 将近 接近 低于 高于 约为 约合 折合 升至 增长至 增长到 下降至 下降到
		增加到 减少到 提高到 提高至 提升至 中标 赎回 申购 认购 买入 卖出 融入 融出 拆入 拆出 借入 借出 净买 承销 包销 募得 筹集 筹得 回笼
		回款 收回 偿还 兑付 垫付 拨付 应付 应收 实缴 认缴 转股 分红 派息 减值 摊销 折旧 注资 融得 耗资 斥资 投入 占用 垫款 顺差 逆差 对价
		作价 总盘子 透支 风险暴露 时点数 日均 多头 空头 出让金 资金池 债权 欠款 货款 价款 税款 库存 存货 市场份额 总收入 净利 毛利 纳税 缴税
		票面 期初 期末 不足额 净赚 款项 尾款 首付 案值 刷了 花了 赚了 亏了`,

	sum: `不足 发放 新增 款 费 价 量 税 资 债 数 盘 池`,

	reference: `ref reference refno rrn arn utr uetr stan serial seq sequence trace tracking waybill nonce uuid guid sku isin imei cif
		callid timestamp time date createdat updatedat checksum hash digest confirmationcode toend lsh ddh pch mid tid
		流水 传票 单号 参考号 跟踪号 包号 序号 序列号 批次 凭证 票号 行号 授权码 错误码 交易码 时间 时间戳 單號`,

	document: `order ord transaction txn trx tx tran trans trade invoice inv receipt ticket batch voucher contract cheque confirmation
		booking shipment po directdebit
		订单 交易 工单 发票 回单 合同 票据 支票 借据 保单 存单 退货单 申请单 缴费单 运单 受理单 退款单 对账单 提单 仓单 缴款书 通知书 訂單`,

	subject: `payment pay payout refund transfer remittance wire settlement charge merchant mch terminal ofcredit appraisal loan iou bill
		statement report application case claim dispute policy mandate agreement protocol deal quote request req message msg session
		correlation event job task query notify notification auth authorization authorisation approval cancellation journal entry filing
		record certificate docket operation run swap guarantee biz business product project coupon item flow instruction incident advice
		requestor
		商户 终端 支付 退款 转账 汇款 业务 申请 请求 报文 标识 协议 预约 委托 指令 申报 受理 账单 报告 产品 项目 授权 信用证 保函 税票 文
		案件 登记 记录 备案 回执 成交 审批 批复 核准 挂失 理赔 投诉 清算 结算 对账 报送 任务 文书 赔案`,

	currency: `cny rmb usd eur hkd gbp jpy aud cad chf sgd yuan dollar euro pound yen cent fen cnh mop twd krw idr vnd inr thb myr nzd aed
		sar zar brl mxn rupiah rupee
		¥ ￥ $ € £ 元 万元 亿元 人民币 美元 港币 港元 欧元 日元 英镑`,

	quantity: `due paid requested approved available remaining used net gross debit credit min max minimum maximum average avg size growth
		face leg position held hold funded unfunded committed collected distributed posted cleared offered bid tier pool float actual
		forecast projected budgeted opening closing owe lend lent repaid bought sold received frozen floor
		借方 贷方 本期 上期 同期 完成 实际 可用 已用 留存 受托 来账 往账 汇出 汇入 发生 担保 托管 归集 发行 到期`,

	measure: `reached passed exceeded exceeds topped hit of cameto has have raisedto increasedto reducedto upsizedto cutto`,

	dialable:   `号码 號碼`,
	identifier: `id no nr num nbr number code key 号 码 號`,
	serial:     `编号 编码 編號`,

	link: `is was are were be been remains 为 是 达 共 有 了 约 变更为 调整为 為`,

	filler: `about around now currently still just only will value before after in q h fy ytd td th b strong span em daily weekly monthly
		quarterly annual yearly single overnight operating investing
		由 分别 如下 值 已 将 仍 还 则 仅 只 再 就 现 目前 大约 大概 预计 剩 剩余 今年 去年 全年 本年 上年 当年 当日 数值`,

	finance: `bond note sukuk repo security securities fund portfolio mortgage treasury custody escrow pension lease leasing tranche
		syndicate stock share equities derivative hedge forex fx market issuer investor sovereign corporate money risk yield auction
		acquiring clearing underwriting factoring subscription programme nostro intraday billion lending payroll bookbuild payments
		guarantees liquidator creditor counterparty committee financial settlements sweep respondent correspondent
		理财 信托 保理 票据池 债券 国债 信贷 外汇 结汇 售汇 同业 隔夜 定存 年金 保险 票息 贷 息 币 券 股 融 汇 利 盈 亏 金 财 产 业务量 监管
		集团 企业 公司 分行 全行 我行 销售 储蓄 清收 贴现 收单 集资 扫码`,

	verb: `reach exceed top crossed had carries carry carried absorb absorbed handled processed recorded booked reported recovered attracted
		drew draw take took lost need require required represent leaves switched moved parked placed manages managed oversees administers
		covers covered claiming seeking issued priced arranged allocated earmarked granted extended advanced injecting released returned
		transacted traded purchased acquired retained contributed yielded fetched brought saw wiped erased swallowed shed gained saved
		offering targeting expects plans another further extra some over above below near approaching
		要 需 需要 付 收 补 得 花 占 批 放 着 掉 足 过 多 少 多出 站上 不过 不到 近 超 涉及 实现 录得 吸收 吸纳 吸引 管理 持有 覆盖 撬动
		带动 贡献 处置 压缩 置换 释放 冻结 划出 划入 蒸发 缩水 走`,

	party: `officer manager adviser advisor agent desk line team owner holder payee payer recipient sender user login sms text alert via mr
		ms mrs you your he she his her him one customer borrower guarantor applicant debtor broker caller called calling dial dialled dialed
		ring rang texted sent send notified reminder otp sim alias wallet linked registered gave listed voicemail support help service
		office leader head director clerk department centre center enquiries inquiries questions queries
		您 你 他 她 人 客户 用户 先生 女士 经理 员 师 联系 联络 短信 微信 通知 提醒 验证 话费 充值 钱包 绑 留 填 换 改 拨 打 呼 找 问 咨询
		发给 转给 登录 注册 秘书 部 岗 室 中心 柜台 网点`,

	change: `rose risen rise rising fell fallen fall falling grew grown grow growing climbed climbing dropped dropping slipped slowed eased
		jumped surged soared doubled tripled halved shrank shrinks shrunk widened narrowed swelled expanded declined increased increasing
		decreased reduced cut trimmed lifted upsized restated revised stood stand unchanged steady flat stable peaked estimated ended closed
		dipped
		增 减 涨 跌 升 降 回落 扩大 缩小 收窄 收缩 压降 提高 控制 维持 保持 稳定 核定 做 定`,

	toward: `to from by at 到 至 在 从`,
}

// vocabulary has each word's meaning.
var vocabulary = func() map[string]label {
	terms := map[string]label{}
	for meaning, words := range glossary {
		for word := range strings.FieldsSeq(words) {
			terms[word] = meaning
		}
	}
	return terms
}()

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
			if !utf8.RuneStart(text[from]) {
				continue
			} else if term := vocabulary[string(text[from:])]; term != unlabelled && (text[from] >= utf8.RuneSelf || term == currency) {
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
	if term := ofInitials(text[start:]); term != unlabelled {
		return term, text[:start]
	}
	return unlabelled, text
}

// initials are how the names of core systems' fields end, such as "ckye" for 存款余额.
var initials = map[string]label{
	"je": amount, "ye": amount, "ze": amount, "ed": amount, "gm": amount, "sr": amount, "lr": amount, "zc": amount,
	"bh": reference, "xh": reference,
}

// ofInitials tells pinyin initials from English by their lack of vowels.
func ofInitials(word []byte) label {
	if start := len(word) - 2; start > 0 && start <= 4 && !bytes.ContainsAny(word[:start], "aeiouAEIOU") {
		return initials[strings.ToLower(string(word[start:]))]
	}
	return unlabelled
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
