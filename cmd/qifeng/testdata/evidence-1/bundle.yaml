bank_keys:
  - {public_key: bank.pub.pem, not_before: 2026-12-01T00:00:00Z, not_after: 2026-12-27T00:00:00Z}
