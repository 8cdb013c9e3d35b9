package identity

// A Principal is who is calling. Tasks and idempotency keys belong to one.
type Principal struct {
	App     string `json:"app"`
	Tenant  string `json:"tenant,omitempty"`
	Subject string `json:"subject,omitempty"`
}
