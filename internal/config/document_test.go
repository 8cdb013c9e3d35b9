package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func loadText(t *testing.T, text string, into any) error {
	path := filepath.Join(t.TempDir(), "test.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := load(path, into)
	return err
}

func TestTextThatLooksLikeANumberIsKeptAsTyped(t *testing.T) {
	want := []string{"0010", "000", "0089", "0", "62220012345678901234567", "1002.10", "0571_001", "+8613800138000", "0x10", "0b11", "-0"}
	var got struct{ Accounts []string }
	if err := loadText(t, "accounts: ["+strings.Join(want, ", ")+"]", &got); err != nil || !slices.Equal(got.Accounts, want) {
		t.Errorf("got %q, %v", got.Accounts, err)
	}
}

func TestLeadingZerosAreNotOctal(t *testing.T) {
	var got struct {
		Count       Count
		Caller      callerEntry
		Rate        float64
		Index, Mask number
	}
	err := loadText(t, "{count: 010, caller: {uid: 010}, rate: 0.50, index: 010, mask: 0X1f}", &got)
	if err != nil || got.Count != 10 || *got.Caller.UID != 10 || got.Rate != 0.5 || got.Index != 10 || got.Mask != 31 {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, text := range []string{
		"caller: {uid: -1}", "caller: {uid: 4294967296}", "caller: {uid: 0.5}",
		"count: 99999999999999999999", "count: 0.5", "index: -1", "index: 4294967296", "index: 1.5",
	} {
		if err := loadText(t, text, &got); err == nil {
			t.Errorf("%s gave %+v", text, got)
		}
	}
}

func TestTimesNeedTheirZoneAndMayHaveASpace(t *testing.T) {
	var got period
	for _, text := range []string{"2027-01-31", "2027-01-31T08:00:00+08:00", "2027-01-31 08:00:00+08:00", `"2027-01-31 00:00:00Z"`} {
		if err := loadText(t, "not_after: "+text, &got); err != nil || !got.NotAfter.at.Equal(time.Date(2027, 1, 31, 0, 0, 0, 0, time.UTC)) {
			t.Errorf("%s: got %s, %v", text, got.NotAfter.at, err)
		}
	}
	if err := loadText(t, "not_after: 2027-01-31 08:00:00", &got); err == nil || !strings.Contains(err.Error(), "with its zone") {
		t.Errorf("without a zone: got %v", err)
	}
}

func TestWhatAnEditorLeavesIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"a: b\npaths: [\xbf\xa8\xba\xc5]": ":2: this line is not UTF-8",
		"a：b\nc: d":                       "full-width colon",
		"a:\n\tb: c":                      "a tab",
	} {
		if err := loadText(t, text, new(map[string]any)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
