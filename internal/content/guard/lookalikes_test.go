package guard_test

import (
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/content/guard"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

// falseUnits have a number, and then a word that only starts like a unit, or is not this number's.
var falseUnits = []string{
	"张三 138‹1234›5678 万科城3栋", "李四 138‹1234›5678 元朗区", "已向138‹1234›5678分享", "客户138‹1234›5678分期申请已通过", "138‹1234›5678 分行",
	"138‹1234›5678股票账户", "用户138‹1234›5678积分已到账", "411‹111111111›1111 USD account", "411‹111111111›1111美元卡",
	"Visa 411‹111111111›1111 CNY 300.00", "Alice 138‹1234›5678 CNY 500", "王五 138‹1234›5678 人民币500元", "Bob 138‹1234›5678 €20",
}

func TestAWordThatIsNoUnitSparesNothing(t *testing.T) {
	expectMasks(t, falseUnits...)
	expectMasks(t, "13512345678元已到账", "13512345678万元", "13512345678股，", "13512345678份的", "13512345678 CNY in all", "13512345678 USD\n2 more", "13512345678分")
}

func TestNorDoesItWhereverAStreamIsCut(t *testing.T) {
	for _, marked := range falseUnits {
		text := strings.NewReplacer("‹", "", "›", "").Replace(marked)
		want := whole(masking, guard.Plain, text)
		for at := range text {
			got := (&script{events: []string{text[:at], text[at:]}, end: relay.Complete}).play(masking, guard.Plain)
			if got[0]+got[1] != want {
				t.Errorf("got %q, want %s", got, want)
			}
		}
	}
}

func TestAUnitThatEndsATurnStillSparesItsAmount(t *testing.T) {
	asks := status("INPUT_REQUIRED")
	expect(t, recording(chunk("pay 135123"), chunk("45678元"), asks).play(masking, guard.A2A), chunk("pay 135123"), chunk("45678元"), asks, "complete")
}

func TestAWordThatOnlyQualifiesACardOrTelephoneSparesNothing(t *testing.T) {
	expectMasks(t,
		"Card for this transaction: 411‹111111111›1111", "Card charged for the order is 411‹111111111›1111", "Call us at any time 138‹1234›5678",
		"Phone (loans): 138‹1234›5678", "咨询电话（贷款）：138‹1234›5678", "Phone number for sales: 138‹1234›5678",
		`{"card_on_order":"411‹111111111›1111"}`, `{"phoneAtTime":"138‹1234›5678"}`, `{"cardUsd":"411‹111111111›1111"}`,
		`{"cards":{"USD":"411‹111111111›1111"}}`, `{"contacts":{"sales":"138‹1234›5678"}}`,
		`{"phone_order_no":"13512345678"}`, `{"cards":[{"balance":13512345678}]}`, `{"card_txn_id":"4111111111111111"}`, "Card limit: 13512345678",
	)
}

func TestJSONThatTricklesInIsLabelledByItsParents(t *testing.T) {
	for text, want := range map[string]string{
		`{"contacts":{"fx":{"a":1},"sales":"13812345678"}}`: "138****5678",
		`{"limits":{"single":1,"annual":"13812345678"}}`:    "13812345678",
	} {
		if got := strings.Join((&script{events: strings.Split(text, ""), end: relay.Complete}).play(masking, guard.Plain), ""); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAWordThatOnlyLooksLikeALabelSparesNothing(t *testing.T) {
	expectMasks(t,
		"Chi Yuan 138‹1234›5678", "王元138‹1234›5678", "业务号码138‹1234›5678", "| 操作员 | 接收验证码 |\n|---|---|\n| 姚倩 | 138‹1234›5678 |",
		"Lending (overdrafts, loans) 138‹1234›5678", "WhatsApp Nora in Payables: 138‹1234›5678",
		"Ms Ou's report (ID 110‹10520241231›0012)", `{"directory":{"funding":"138‹1234›5678"}}`, `{"callerPool":["138‹1234›5678"]}`,
	)
}

func TestProseAfterATableIsNoRowOfIt(t *testing.T) {
	expectMasks(t, "name,amount\nLi,5\nAsk Li, 138‹1234›5678", "name,amount\n\"Li, Wei\",13512345678\n")
}

func TestMaestroCardsAreFound(t *testing.T) {
	expectMasks(t, "675‹964982643›8453", "501‹800000000›0009")
}
