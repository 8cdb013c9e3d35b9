package evidence

import (
	"slices"
	"strings"
)

// maxNoted bounds the requests that a Pick names.
const maxNoted = 8

// A Pick selects the first exchange whose request digest begins with Prefix, in lower-case hex.
type Pick struct {
	Prefix string
	// Found has the first few such digests. More than one means that Prefix is too short.
	Found []string
	// Sequels has the first few requests that the adapter made to go on from the selected one.
	Sequels []string
	// Excerpt, unless it is nil, gets the exchange's entries, without anything that tells of another.
	Excerpt []byte
}

func (p *Pick) takes(e *entry) bool {
	if strings.HasPrefix(e.Request, p.Prefix) && len(p.Found) < maxNoted && !slices.Contains(p.Found, e.Request) {
		p.Found = append(p.Found, e.Request)
	}
	if len(p.Found) == 0 {
		return false
	}
	if e.Sent != nil && len(p.Sequels) < maxNoted && (e.Sent.Follows == p.Found[0] || slices.Contains(p.Sequels, e.Sent.Follows)) {
		p.Sequels = append(p.Sequels, e.Request)
	}
	if e.Request == p.Found[0] && p.Excerpt != nil {
		p.Excerpt = appendAlone(p.Excerpt, *e)
	}
	return e.Request == p.Found[0]
}

func appendAlone(lines []byte, e entry) []byte {
	if e.Prev = ""; e.Sent != nil {
		s := *e.Sent
		s.Follows, e.Sent = "", &s
	}
	line, _ := encode(e) // it has just been decoded
	return append(append(lines, line...), '\n')
}
