package upstreamctx

// AuthorityPath is where a gateway's admin listener takes a Question.
const AuthorityPath = "/authority"

// TermsHeader goes with a message to the dispatcher. It says on what terms the gateway admitted that, and only a gateway can read it.
const TermsHeader = "qifeng-terms"

// A Question asks whether an A2A task may go on.
type Question struct {
	Task string `json:"task"`
	// Terms came with its first message.
	Terms string `json:"terms"`
}

// An Answer either allows, or says why not.
type Answer struct {
	Allowed   bool   `json:"allowed"`
	Withdrawn string `json:"withdrawn,omitempty"`
}
