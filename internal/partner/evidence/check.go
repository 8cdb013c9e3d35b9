package evidence

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// maxOpen bounds the exchanges that have begun and not ended.
const maxOpen = 100_000

// A Checker verifies evidence in one pass. It holds only the exchanges that
// are open, and of each stream one unsealed run.
type Checker struct {
	Verifier envelope.Verifier
	// Pick, if set, selects one exchange.
	Pick *Pick
	// Claim, if set, is held against that exchange. The Verifier's Witness must show it the links.
	Claim *Claim
	// PartnerKeys, if there are any, must have signed the requests.
	PartnerKeys []*envelope.PublicKey
	// Restore has lines to put back into each request's base.
	Restore []string
	// Content gets the events and bodies that can be shown.
	Content io.Writer
	// Report gets each exchange as it ends.
	Report func(*Result)
	// Links says afterwards which files are missing.
	Links Links

	open map[string]*opened
}

// An opened exchange has had some of its entries.
type opened struct {
	request Request
	err     error   // of the request, or of the entries' order
	whole   *Result // or nil
	stream  *replay // or nil
}

// Read takes one file. An exchange may go on in the next.
func (c *Checker) Read(file io.Reader) error {
	if c.open == nil {
		c.open = map[string]*opened{}
	}
	c.Links.file = nil
	err := eachEntry(file, func(e *entry, line []byte) error {
		broken := c.Links.follow(e, line)
		if e.Request == "" {
			return broken
		}
		return cmp.Or(c.take(e), broken)
	})
	if err == nil && c.Links.file != nil {
		return ErrUnfinished
	}
	return err
}

// ReadExcerpt takes a Pick's Excerpt, in place of files.
func (c *Checker) ReadExcerpt(lines []byte) error {
	c.open = map[string]*opened{}
	return eachEntry(bytes.NewReader(lines), func(e *entry, _ []byte) error {
		if e.Request == "" {
			return fmt.Errorf("%w: the line is of no exchange", ErrDamaged)
		}
		return c.take(e)
	})
}

// Finish reports the exchanges that have no end.
func (c *Checker) Finish() {
	for _, request := range slices.Sorted(maps.Keys(c.open)) {
		c.end(request)
	}
}

var (
	errNoStart  = fmt.Errorf("%w: the exchange began before these files", envelope.ErrTruncated)
	errNoAnswer = fmt.Errorf("%w: there is no sealed answer", envelope.ErrTruncated)
	errOrder    = fmt.Errorf("%w: the exchange has a second request or answer", envelope.ErrMalformed)
)

func (c *Checker) take(e *entry) error {
	if c.Pick != nil && !c.Pick.takes(e) {
		return nil
	}
	if c.Claim != nil {
		c.Claim.locked = e.Locked
	}
	v, digest := c.Verifier, toDigest(e.Request)
	v.RequestDigest, v.Evidence = &digest, true

	x, known := c.open[e.Request]
	if !known {
		if len(c.open) >= maxOpen {
			return fmt.Errorf("over %d exchanges are open at once; check fewer files at a time", maxOpen)
		}
		x = &opened{request: Request{Digest: digest}, err: errNoStart}
		c.open[e.Request] = x
	}
	switch {
	case e.End != "":
		x.request.Outcome = e.End
		c.end(e.Request)
	case e.Sent != nil && !known:
		x.err = c.checkRequest(e.Sent, &x.request)
	case e.Sent != nil, x.whole != nil, e.Whole != nil && x.stream != nil:
		x.err = errOrder
	case x.err != nil: // nothing of it is shown
	case e.Whole != nil:
		x.whole = checkWhole(&v, e.Whole, c.Content)
	default:
		if x.stream == nil {
			x.stream = startReplay(&v, c.Content)
		}
		x.stream.feed(e.Frames)
	}
	return nil
}

func (c *Checker) end(request string) {
	x := c.open[request]
	delete(c.open, request)
	result := cmp.Or(x.whole, &Result{Err: errNoAnswer})
	if x.stream != nil {
		result = x.stream.finish()
	}
	result.Request, result.Err = &x.request, cmp.Or(x.err, result.Err)
	c.Report(result)
}

// checkRequest holds a base against the digest that the bank sealed, unless lines are still missing.
func (c *Checker) checkRequest(s *sent, into *Request) error {
	surplus, restored := s.restore(c.Restore)
	var unproved error
	if c.Claim != nil {
		unproved = c.Claim.seeRequest(s, into.Digest)
	}
	into.Base, into.KeyID = s.Base, s.value("key-id")
	into.Method, into.Path, into.Omitted, into.Follows = s.value("@method"), s.value("@path"), s.Omitted, s.Follows
	if seconds, err := strconv.ParseInt(s.value("timestamp"), 10, 64); err == nil {
		into.Time = time.Unix(seconds, 0).UTC().Format(time.RFC3339)
	}
	switch {
	case !restored:
		return fmt.Errorf("%w: no line %q was omitted from the request", envelope.ErrWrongRequest, surplus)
	case len(s.Signature) != len(envelope.Signature{}):
		return fmt.Errorf("%w: the request's signature is not 64 bytes", envelope.ErrMalformed)
	case unproved != nil:
		return unproved
	case len(s.Omitted) > 0 && (len(c.Restore)+len(c.PartnerKeys) > 0 || c.Claim != nil && c.Claim.Request != nil):
		return fmt.Errorf("%w: the request cannot be checked until %q are restored", envelope.ErrWrongRequest, s.Omitted)
	case len(s.Omitted) > 0:
		return nil
	case sm3.Sum([]byte(s.Base)) != into.Digest:
		return fmt.Errorf("%w: the request's base does not have its digest", envelope.ErrWrongRequest)
	case len(c.PartnerKeys) > 0 && !slices.ContainsFunc(c.PartnerKeys, s.isSignedBy):
		return fmt.Errorf("%w: no given partner key signed the request", envelope.BadSignature)
	}
	return nil
}

func (s *sent) isSignedBy(key *envelope.PublicKey) bool {
	return key.ID().String() == s.value("key-id") && key.Verify([]byte(s.Base), envelope.Signature(s.Signature))
}
