package guard_test

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/simplifiedchinese"

	"github.com/qifeng-gateway/qifeng/internal/content/guard"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

// expectMasks takes texts in which ‹ and › enclose what is to be hidden, a star for each digit.
func expectMasks(t *testing.T, texts ...string) {
	t.Helper()
	for _, text := range texts {
		hidden := false
		want := strings.Map(func(r rune) rune {
			if r == '‹' || r == '›' {
				hidden = r == '‹'
				return -1
			} else if hidden && strings.ContainsRune("0123456789一二三四", r) {
				return '*'
			}
			return r
		}, text)
		expectWhole(t, masking, guard.Plain, map[string]string{strings.NewReplacer("‹", "", "›", "").Replace(text): want})
	}
}

func TestAmountsAndReferencesStay(t *testing.T) {
	expectMasks(t,
		`{"amount":13500000000}`, `{"amount":13512345678}`, `{"txnamt":"13512345678"}`, `{"balances":{"CNY":13512345678}}`,
		`{"x":13512345678.25}`, `{"x":1.3512345678E10}`, "13512345678元", "13512345678 yuan", "¥13512345678", "rate 0.13512345678",
		`{"order_ref":"4111111111111111"}`, `{"orders":[{"id":"4111111111111111"}]}`, "订单号：AB4111111111111111", "流水号13512345678、13612345678",
		`{"label":"订单号","value":"4111111111111111"}`, `{"ref":"110105202412310012"}`, `{"merchant_id":"110105491231002"}`,
		"7111111111111114", "41111111111111113", // no issuer has that prefix, or that length
		"9c0e13812345678fa2b7d4c1e0a9b8c7", "192.168.100.12", "150,2000,3000",
		"name,phone,total\nLi,138‹1234›5678,13812345678\n", `{"columns":["tel","sum"],"rows":[["138‹1234›5678",13812345678]]}`,
	)
}

func TestAPhraseThatIsAboutAnAmountOrAReferenceSparesIt(t *testing.T) {
	expectMasks(t,
		"Deposits at the Ningbo branch were 13512345678", "Balance at year end: 13512345678", "The reference for your transfer is 4111111111111111",
		"The bank raised 13512345678", "存款余额（不含同业）为13512345678", "应付账款为13512345678", "规模已突破13512345678", "16012345678",
		`{"amountFinanced":13512345678}`, `{"revenue":{"2025":13512345678,"q1":13512345678}}`, `{"应收账款":13512345678}`,
		"| | 2025 | 2026 |\n|---|---|---|\n| Deposits | 13512345678 | 13612345678 |",

		"The loan desk is 138‹1234›5678", "The hotline for loans at this branch is 138‹1234›5678", "For fees on transfers the best one is 138‹1234›5678",
		"Fees for the user are 138‹1234›5678", "The balance was sent to 138‹1234›5678", "收款 138‹1234›5678", `{"收款":"138‹1234›5678"}`, "联系信息为138‹1234›5678", "电话160‹1234›5678",
		`{"amount_approved_by":"138‹1234›5678"}`, "Limit changed by: 138‹1234›5678",
		"| | 2025 |\n|---|---|\n| Li | 138‹1234›5678 |",
	)
}

func TestASentenceAboutMoneySparesTheAmountThatItLeadsTo(t *testing.T) {
	expectMasks(t,
		"The escrow account currently holds 13512345678", "Losses on the portfolio widened to 13512345678", "The fund manages 13512345678",
		"托管规模涨到了13512345678", "这只基金全年吸收13512345678", `{"ckye":"13512345678","outflow_30d":"13612345678"}`, "inflow_9m=13512345678",
		"Balance (CNY, unaudited): 13512345678", "amount_yuan=13512345678",

		"The branch manages 138‹1234›5678", "The fund manager has 138‹1234›5678", "The deposit came from 138‹1234›5678",
		"The fund is closed. It has 138‹1234›5678", "The cash is late; the driver is 138‹1234›5678", "The fund has 138 ‹1234› 5678",
		"When the money arrives, ping 138‹1234›5678", "Bonds 138‹1234›5678", "贷款的事详询138‹1234›5678", "贷款客户留了138‹1234›5678",
	)
}

func TestALabelSparesOnlyItsOwnNumber(t *testing.T) {
	expectMasks(t,
		`{"order_ref":"622‹202123456›7894"}`, `{"amount":"622‹202123456›7894"}`, "622‹202123456›7894元", `{"ref":"110‹10519491231›002X"}`,
		`{"order_phone":"138‹1234›5678"}`, `{"order_recipient":"138‹1234›5678"}`, `{"amount":"ask 138‹1234›5678"}`, `{"debit":"411‹111111111›1111"}`,
		`{"balances":{"138‹1234›5678":1}}`, `{"user_id":"138‹1234›5678"}`, `{"phone":"135‹0000›0000"}`, "手机138‹1234›5678元先生",
		"Thanks for your order. 138‹1234›5678 will call", "About your order: 138‹1234›5678", "Total\n138‹1234›5678", "coffee 138‹1234›5678",
		"500元 138‹1234›5678", "sent the balance to 138‹1234›5678", "订单号123456 138‹1234›5678", "138‹1234›5678分机2", "We reached 138‹1234›5678",
		"Hello, your balance\nCall us, 138‹1234›5678", `{"approved_by":"138‹1234›5678"}`, "The balance of 411‹111111111›1111 is low", "138‹1234›5678 shares a device", "please share 138‹1234›5678",
		"phone_used=138‹1234›5678", "1.138‹1234›5678", "138‹1234›5678一直",
	)
}

func TestOtherFormsOfANumber(t *testing.T) {
	expectMasks(t,
		"110‹10549123›1002", "证件 110‹10519491231›0021", "卡号622‹202123456›7895", "card 103‹000000000000›0006",
		"138.‹1234›.5678", "138_‹1234›_5678", "138\u200b‹1234›\u200b5678", "tel 138  ‹1234›  5678", "<b>138</b>‹1234›<i>5678</i>",
		"622‹2,0212,3456,›7894", "622‹2\n0212\n3456\n›7894", "卡号：622‹20212345\n6›7894", "一三八‹一二三四›五六七八",
		"q=%22138‹1234›5678%22", "138%20‹1234›%205678", "138&nbsp;‹1234›&nbsp;5678", "5%622‹202123456›7894", "6.22‹202123456›7894E+15",
	)
	expectWhole(t, masking, guard.Plain, map[string]string{
		"138%31%32&#51;&#x34;5678":   "138****5678",
		`{"n":6.222021234567894e15}`: `{"n":"6.22*********7894e15"}`,
	})
}

func TestNamesThatMaskAlikeStayApart(t *testing.T) {
	expectWhole(t, masking, guard.Plain, map[string]string{
		`{"13811115678":1,"13822225678":{"13833335678":2},"\u003138333\u00335678":3}`: `{"138****5678":1,"138****5678#2":{"138****5678":2},"\u003138****5678#3":3}`,
		`{"t":"{\"13811115678\":1,\"13822225678\":2}"}`:                               `{"t":"{\"138****5678\":1,\"138****5678#2\":2}"}`,
	})
}

func TestABodyInADeclaredCharsetIsMaskedInThatCharset(t *testing.T) {
	inGBK := func(text string) string { return testkit.Must(simplifiedchinese.GBK.NewEncoder().String(text)) }
	answer := &relay.Answer{Status: 200, Headers: map[string]string{"content-type": "text/plain; charset=GBK"}, Body: []byte(inGBK("金额13812345678，电话13812345678"))}
	fault := masking.For(new(call.Call), guard.Plain, false).Screen(t.Context(), answer, guard.Origin{})
	if fault != nil || string(answer.Body) != inGBK("金额13812345678，电话138****5678") {
		t.Errorf("got %q, %v", answer.Body, fault)
	}
}
