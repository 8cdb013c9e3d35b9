package peer

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/emmansun/gmsm/smx509"

	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
)

const crlBlock = "X509 CRL"

// CRLs holds the newest revocation list of each series that each source has given.
type CRLs struct {
	settings.CRLSources
	authorities []*smx509.Certificate
	successors  map[issuer][]*smx509.Certificate
	configured  []*source

	// These are nil without Fetching.
	transport *http.Transport // used bare, so that no redirect is followed
	turns     chan struct{}
	added     chan *source // for Watch to follow

	mu    sync.RWMutex
	lists map[string][]*held // by the CA's name
	urls  map[string]*source
}

// A source is a file or a URL.
type source struct {
	name string
	// discovered says that a certificate named it, and the config did not.
	discovered bool
	// tried is closed after a URL's first fetch, and is nil for a file.
	tried chan struct{}

	// CRLs.mu guards these.
	taken     [sha256.Size]byte // so that it is parsed only when it changes
	delivered bool
	problem   error
}

// A held list is replaced only by a later issue from the same source, so that
// one partition never hides another.
type held struct {
	*crl
	from *source
	// offered says that the source had it at the last reading.
	offered bool
}

// LoadCRLs reads the files, and does not connect. Unless lists are fetched, the files must have one for each CA.
func LoadCRLs(sources settings.CRLSources, authorities []*smx509.Certificate) (*CRLs, error) {
	c := &CRLs{CRLSources: sources, authorities: authorities, successors: successorsAmong(authorities), lists: map[string][]*held{}, urls: map[string]*source{}}
	for _, path := range sources.Files {
		c.configured = append(c.configured, &source{name: path})
	}
	if err := c.readFiles(); err != nil {
		return nil, err
	}
	f := sources.Fetching
	if f == nil {
		return c, c.checkEachCAIsListed("file")
	}
	c.transport = &http.Transport{TLSClientConfig: f.TLS, TLSHandshakeTimeout: f.Timeout, DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10}
	c.turns, c.added = make(chan struct{}, maxFetches), make(chan *source, settings.MaxCRLURLs)
	for _, url := range f.URLs {
		added, err := c.addURL(url, false)
		if err != nil {
			return nil, err
		}
		c.configured = append(c.configured, added)
	}
	return c, nil
}

func (c *CRLs) checkEachCAIsListed(where string) error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, ca := range c.authorities {
		key := issuerOf(ca)
		if !slices.ContainsFunc(c.lists[key.name], func(list *held) bool { return list.signer == key || c.successor(key, list) != nil }) {
			return fmt.Errorf("no %s holds a CRL of %q", where, keyfile.Subject(ca))
		}
	}
	return nil
}

// readFiles keeps what it had of a file that is missing, half written or rolled back.
func (c *CRLs) readFiles() (problems error) {
	for _, file := range c.configured[:len(c.Files)] {
		blocks, err := keyfile.ReadDER(file.name, crlBlock)
		if err == nil {
			err = c.take(file, blocks)
		}
		problems = errors.Join(problems, err)
	}
	return problems
}

// take keeps each good list, even if one beside it is bad.
func (c *CRLs) take(from *source, blocks [][]byte) (problems error) {
	digest := sha256.Sum256(bytes.Join(blocks, nil))
	c.mu.RLock()
	unchanged := digest == from.taken
	c.mu.RUnlock()
	if unchanged {
		return nil
	}
	var lists []*crl
	for _, der := range blocks {
		list, err := parseCRL(der, c.authorities)
		if problems = errors.Join(problems, err); err == nil {
			lists = append(lists, list)
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	for _, list := range lists {
		problems = errors.Join(problems, c.add(&held{list, from, true}))
	}
	if problems != nil {
		from.taken = [sha256.Size]byte{}
		return fmt.Errorf("%s: %w", from.name, problems)
	}
	for list := range c.all {
		if list.from == from {
			list.offered = slices.Contains(lists, list.crl)
		}
	}
	from.taken, from.delivered = digest, true
	return nil
}

// add needs the lock.
func (c *CRLs) add(list *held) error {
	lists := c.lists[list.signer.name]
	i := slices.IndexFunc(lists, func(other *held) bool { return other.from.name == list.from.name && other.sameSeries(list.crl) })
	switch {
	case i < 0:
		c.lists[list.signer.name] = append(lists, list)
	case list.olderThan(lists[i].crl):
		return fmt.Errorf("the CRL of %s is older than the one in use", stamp(list.thisUpdate))
	default:
		lists[i] = list
	}
	return nil
}

// all yields every list. It needs the lock.
func (c *CRLs) all(yield func(*held) bool) {
	for _, lists := range c.lists {
		for _, list := range lists {
			if !yield(list) {
				return
			}
		}
	}
}

func (s Settings) crls() *CRLs {
	if s.Clients == nil {
		return nil
	}
	return s.Clients.CRLs
}
