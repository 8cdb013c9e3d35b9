package upstreamctx

// AuthorityPath is where a gateway's admin listener takes a Question.
const AuthorityPath = "/authority"

// TermsHeader goes with a message to the dispatcher. It says on what terms the gateway admitted that, and only a gateway can read it.
const TermsHeader = "qifeng-terms"

// AccountsHeader goes with a call to the payment service. It has the accounts that the call names, and that the policy has allowed, as a query.
const AccountsHeader = "qifeng-accounts"

// TokenHeader goes with it, and has the digest by which the caller's token can be revoked.
const TokenHeader = "qifeng-token-digest"

// A Question asks whether an A2A task may go on.
type Question struct {
	Task string `json:"task"`
	// Terms came with its first message.
	Terms string `json:"terms"`
	// Reader, if set, is the terms of a call for one of its documents. The question is then whether that caller may have its results.
	Reader string `json:"reader,omitempty"`
}

// An Answer either allows, or says why not.
type Answer struct {
	Allowed   bool   `json:"allowed"`
	Withdrawn string `json:"withdrawn,omitempty"`
}
