package identity

// A Principal is who is calling. Tasks and idempotency keys belong to one.
type Principal struct {
	App     string `json:"app"`
	Tenant  string `json:"tenant,omitempty"`
	Subject string `json:"subject,omitempty"`
	// Unsigned is set for a stock client, which so owns nothing that the same subject's signed calls have left.
	Unsigned bool `json:"unsigned,omitempty"`
}
