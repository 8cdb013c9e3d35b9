package search

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func glossaryOf(t *testing.T, text string) (*Glossary, error) {
	path := filepath.Join(t.TempDir(), "terms.txt")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return ReadGlossary(path)
}

func TestABanksGlossaryAddsToTheStarter(t *testing.T) {
	x, all := indexOf(t, Options{}, append(bankTools, described("sweep", "朝朝盈"), described("piggy", "小猪罐"))...)
	if got := find(t, x, Request{Query: "night owl", Visible: all}).names(); got != nil {
		t.Fatalf("the starter finds %v", got)
	}
	for _, text := range []string{
		"朝朝盈, night owl, 7号宝\n小猪罐 => 朝朝盈\n",
		"\ufeff# 产品\r\n\r\n朝朝盈，Night Owls、７號寶 # 备注\r\n小豬罐＝＞朝朝盈",
		"\"朝朝盈\";\"NIGHT OWL\"\t7号宝,,\n,,,\n 小猪罐=>朝朝盈,",
	} {
		glossary, err := glossaryOf(t, text)
		if err != nil {
			t.Fatal(err)
		}
		x.Configure(Options{Glossary: glossary})
		for query, want := range map[string]string{"night owl": "sweep", "7号宝": "sweep", "8号宝": "", "小猪罐": "piggy sweep", "朝朝盈": "sweep", "卡丢了": "card_loss"} {
			if got := strings.Join(find(t, x, Request{Query: query, Visible: all}).names(), " "); got != want {
				t.Errorf("with %q, %q finds %q, not %q", text, query, got, want)
			}
		}
	}
}

func TestAMistakeInAGlossaryIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"a, b\n征信 信用报告":                  `terms.txt:2: "征信 信用报告" stands alone`,
		"丢了 =>":                          "terms.txt:1: a line may have one =>",
		"a => b => c":                    "terms.txt:1: a line may have one =>",
		"征信, ???":                        `terms.txt:1: "???" is no term`,
		"征信, " + strings.Repeat("长", 33): "is no term",
		"\xd5\xf7\xd0\xc5, credit":       "UTF-8",
	} {
		if _, err := glossaryOf(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
	if _, err := ReadGlossary("absent.txt"); err == nil || !strings.Contains(err.Error(), "absent.txt") {
		t.Errorf("got %v", err)
	}
}

func TestATermWithinAnotherDoesNotCount(t *testing.T) {
	for _, m := range starter().meanings("信用卡") {
		if m.said != "信用卡" {
			t.Errorf("%q was read as %s", m.said, m.label)
		}
	}
	if len(starter().meanings("信用")) == 0 {
		t.Error("the shorter term is not in the glossary")
	}
}
