package call

// A Class says what a call can reveal, and what it can do. It is zero for what
// the catalogue does not list, which only development allows.
type Class struct {
	Level  Level
	Impact Impact
}

// A Level says whether an interface carries account data.
type Level string

// The levels.
const (
	Public      Level = "A1"
	AccountData Level = "A2"
)

// An Impact says what a call can change.
type Impact string

// The impacts.
const (
	Read    Impact = "L1"
	Draft   Impact = "L2"
	Intent  Impact = "intent" // submitted for people to approve
	Binding Impact = "L3"     // moves money or binds the bank, and is never served
)

// Sensitive reports whether answers may hold account data. Nobody has said otherwise of what is unlisted.
func (c Class) Sensitive() bool { return c.Level != Public }

// A Listing is what the catalogue says of a call.
type Listing struct {
	Class
	// Tool is the one that is called, or that made the task which is asked about.
	Tool string
	// Definition is the SM3 of that tool's pinned definition, in hex.
	Definition string
	// Catalogue names the version of the route's classes and pins.
	Catalogue string
}
