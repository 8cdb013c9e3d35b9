// Package format is the shape of a vector, in the files and on the checker's
// lines. docs/reviewers/vectors.md is the specification.
package format

// A Vector is one question and its answer.
type Vector struct {
	Name    string `json:"name"`
	Purpose string `json:"purpose"`
	Question
	Expect Answer   `json:"expect"`
	Also   []string `json:"also,omitempty"`
	Steps  Pairs    `json:"steps,omitempty"`
}

// A Question is all that an implementation is shown.
type Question struct {
	Kind  string `json:"kind"`
	Input Input  `json:"input"`
}

// Pairs are names and values, in order.
type Pairs [][2]string

// A Key is a public key and its period.
type Key struct {
	PublicKey string `json:"public_key"`
	NotBefore int64  `json:"not_before,omitzero"`
	NotAfter  int64  `json:"not_after,omitzero"`
}

// An Input has the members of every kind.
type Input struct {
	AppID             string `json:"app_id,omitempty"`
	RequestDigest     string `json:"request_digest,omitempty"`
	BankKeys          []Key  `json:"bank_keys,omitempty"`
	PublicKey         string `json:"public_key,omitempty"`
	PrivateKey        string `json:"private_key,omitempty"`
	RequireEncryption bool   `json:"require_encryption,omitzero"`
	TaskID            string `json:"task_id,omitempty"`
	ResumeAfter       uint64 `json:"resume_after,omitzero"`

	Authority   string            `json:"authority,omitempty"`
	Apps        map[string][]Key  `json:"apps,omitempty"`
	ContextKeys []string          `json:"context_keys,omitempty"`
	Now         int64             `json:"now,omitzero"`
	BodyTakes   int64             `json:"body_takes,omitzero"`
	MaxBody     int               `json:"max_body,omitzero"`
	UsedNonces  map[string]string `json:"used_nonces,omitempty"`
	UsedID      string            `json:"used_id,omitempty"`
	StoreDown   bool              `json:"store_down,omitzero"`

	Method     string   `json:"method,omitempty"`
	Target     string   `json:"target,omitempty"`
	Status     int      `json:"status,omitzero"`
	Headers    Pairs    `json:"headers,omitempty"`
	AlsoSign   []string `json:"also_sign,omitempty"`
	Chunk      int      `json:"chunk,omitzero"`
	Body       []byte   `json:"body,omitempty"`
	BodyDigest string   `json:"body_digest,omitempty"`

	ChainHashes []string `json:"chain_hashes,omitempty"`
	KeyID       string   `json:"key_id,omitempty"`
	Cursor      string   `json:"cursor,omitempty"`

	Seal         string `json:"seal,omitempty"`
	HoldsAccount bool   `json:"holds_account,omitzero"`
	Limit        string `json:"limit,omitempty"`
	Unused       bool   `json:"unused,omitzero"`
	Role         string `json:"role,omitempty"`
	Signature    string `json:"signature,omitempty"`

	Earlier *Input `json:"earlier,omitzero"`
	Then    int64  `json:"then,omitzero"`
}

// An Answer has the members of every kind.
type Answer struct {
	KeyID         string            `json:"key_id,omitempty"`
	KeyIDs        []string          `json:"key_ids,omitempty"`
	Base          string            `json:"base,omitempty"`
	RequestDigest string            `json:"request_digest,omitempty"`
	Status        int               `json:"status,omitzero"`
	Headers       map[string]string `json:"headers,omitempty"`
	Body          []byte            `json:"body,omitempty"`
	Events        []Event           `json:"events,omitempty"`
	Cursor        string            `json:"cursor,omitempty"`
	End           string            `json:"end,omitempty"`
	Statement     string            `json:"statement,omitempty"`
	Paths         []string          `json:"paths,omitempty"`
	Seq           uint64            `json:"seq,omitzero"`
	Subject       string            `json:"subject,omitempty"`
	IntentDigest  string            `json:"intent_digest,omitempty"`
	Outcome       string            `json:"outcome,omitempty"`
	DraftID       string            `json:"draft_id,omitempty"`
	TaskID        string            `json:"task_id,omitempty"`
	ArtifactID    string            `json:"artifact_id,omitempty"`
	Version       uint64            `json:"version,omitzero"`
	Error         string            `json:"error,omitempty"`
	Detail        string            `json:"detail,omitempty"`
}

// An Event is what an agent gets.
type Event struct {
	Event  string `json:"event,omitempty"`
	ID     string `json:"id,omitempty"`
	Data   []byte `json:"data,omitempty"`
	Opaque bool   `json:"opaque,omitzero"`
}
