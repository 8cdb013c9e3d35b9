package audit

import (
	"github.com/qifeng-gateway/qifeng/internal/state/totals"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
)

// What may be put back into a ledger is kept under the ledger's key. A seal would not do:
// the latest entries have none, and a starting gateway seals whatever it finds.

var changePlace, chargePlace = []byte("audit change\n"), []byte("audit charge\n")

func keyPlace(request string) []byte { return []byte("audit key\n" + request) }

func (l *Log) voucher(c *Change) []byte {
	if l.options.Ledger == nil || c.Action != Revoke && c.Action != Lift && c.Action != Purge {
		return nil
	}
	return l.options.Ledger.Vault.SealJSON(c, changePlace)
}

// Vouched returns the change as a gateway recorded it, whatever the rest of the entry says.
func (e *Entry) Vouched(v *vault.Vault) (c Change, err error) {
	err = v.OpenJSON(e.Voucher, changePlace, &c)
	return c, err
}

// KeepKey adds the name of the record that the call's idempotency key has in the ledger.
func (c *Call) KeepKey(v *vault.Vault, record string) {
	*c.keyRecord() = v.Seal(nil, []byte(record), keyPlace(c.Request))
}

// KeyRecord returns what KeepKey kept, if that opens.
func (c *Call) KeyRecord(v *vault.Vault) (string, bool) {
	if c.Signed == nil && c.Unsigned == nil {
		return "", false
	}
	record, err := v.Open(*c.keyRecord(), keyPlace(c.Request))
	return string(record), err == nil
}

func (c *Call) keyRecord() *[]byte {
	if c.Unsigned != nil {
		return &c.Unsigned.KeyRecord
	}
	return &c.Signed.KeyRecord
}

// Charge is a totals.Journal. It needs Options.Ledger.
func (l *Log) Charge(m totals.Move) (await func() error) {
	seq, commit := l.note(&Entry{Kind: KindCharge, Charge: l.options.Ledger.Vault.SealJSON(m, chargePlace)})
	return func() error {
		if seq == 0 {
			return errSlow
		}
		return l.await(commit)
	}
}

// Move returns what Charge kept.
func (e *Entry) Move(v *vault.Vault) (m totals.Move, err error) {
	err = v.OpenJSON(e.Charge, chargePlace, &m)
	return m, err
}
