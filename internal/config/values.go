package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
)

// BadValue is the error of an UnmarshalYAML, which is then given its line and key.
func BadValue(node ast.Node, format string, args ...any) error {
	return &yaml.SyntaxError{Token: node.GetToken(), Message: fmt.Sprintf(format, args...)}
}

// scalar gives a node's text to parse, and says what was expected if it fails.
func scalar(node ast.Node, expected string, parse func(text string) bool) error {
	var text string
	if yaml.NodeToValue(node, &text) != nil || !parse(strings.TrimSpace(text)) {
		return BadValue(node, "%q is not %s", node.GetToken().Value, expected)
	}
	return nil
}

// A Count is a whole number. Into a plain int the library would cut 0.5 to 0, which can mean no limit.
type Count int

// UnmarshalYAML reads decimal digits.
func (c *Count) UnmarshalYAML(node ast.Node) error {
	return scalar(node, "a whole number", func(text string) bool {
		n, err := strconv.Atoi(text)
		*c = Count(n)
		return err == nil
	})
}

// or returns the count, or usual if its key was left out.
func (c *Count) or(usual int) int {
	if c == nil {
		return usual
	}
	return int(*c)
}

// A number is decimal, or hex as in a vendor's header.
type number uint32

func (n *number) UnmarshalYAML(node ast.Node) error {
	return scalar(node, "a 32-bit number, such as 1 or 0x80008105", func(text string) bool {
		base := 10
		if digits, isHex := strings.CutPrefix(strings.ToLower(text), "0x"); isHex {
			text, base = digits, 16
		}
		parsed, err := strconv.ParseUint(text, base, 32)
		*n = number(parsed)
		return err == nil
	})
}

// A Size is a positive number of bytes.
type Size int

// UnmarshalYAML reads "4096", "32KiB" or "4 MiB".
func (s *Size) UnmarshalYAML(node ast.Node) error {
	return readSize(node, (*int)(s), 1<<30, "a size from 1 byte to 1GiB, such as 4096, 32KiB or 4MiB")
}

// A LargeSize is a Size of a machine's memory.
type LargeSize int

// UnmarshalYAML reads "512MiB" or "16 GiB".
func (s *LargeSize) UnmarshalYAML(node ast.Node) error {
	return readSize(node, (*int)(s), 1<<40, "a size of up to 1024GiB, such as 512MiB or 16GiB")
}

func readSize(node ast.Node, size *int, most uint64, expected string) error {
	return scalar(node, expected, func(text string) bool {
		unit := strings.TrimLeft(text, "0123456789")
		n, err := strconv.ParseUint(text[:len(text)-len(unit)], 10, 33)
		n *= map[string]uint64{"": 1, "b": 1, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30}[strings.ToLower(strings.TrimSpace(unit))]
		*size = int(n)
		return err == nil && 0 < n && n <= most
	})
}

// A Duration is at least a millisecond.
type Duration struct{ time.Duration }

const day = 24 * time.Hour

// UnmarshalYAML reads "500ms", "30s", "2m" or "7d".
func (d *Duration) UnmarshalYAML(node ast.Node) error {
	return scalar(node, "a duration of at least 1ms, such as 30s, 2m or 7d", func(text string) bool {
		if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil && strings.HasSuffix(text, "d") {
			d.Duration = time.Duration(days) * day
		} else {
			d.Duration, _ = time.ParseDuration(text)
		}
		return d.Duration >= time.Millisecond
	})
}

type instant struct{ at time.Time }

func (i *instant) UnmarshalYAML(node ast.Node) error {
	return scalar(node, "a date or a time with its zone, such as 2027-01-31 or 2027-01-31T08:00:00+08:00", func(text string) bool {
		at, err := ParseInstant(text)
		i.at = at
		return err == nil
	})
}

// ParseInstant reads a date, as its midnight in UTC, or a time with its zone.
func ParseInstant(text string) (at time.Time, _ error) {
	if len(text) == len(time.DateOnly) {
		text += "T00:00:00Z"
	}
	err := at.UnmarshalText([]byte(strings.Replace(text, " ", "T", 1)))
	return at, err
}

// CheckAddress requires a host and a port.
func CheckAddress(address string) error {
	_, port, err := net.SplitHostPort(address)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return fmt.Errorf("%q is not a host and port, such as 127.0.0.1:8443", address)
	}
	return nil
}

// CheckLoopback refuses an address that another machine could reach.
func CheckLoopback(address string) error {
	err := CheckAddress(address)
	if host, _, _ := net.SplitHostPort(address); err == nil && !isLoopbackHost(host) {
		err = fmt.Errorf("%q is not on loopback, which development mode and the adapter require", address)
	}
	return err
}

func isLoopbackHost(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || host == "localhost"
}

// ParseServer reads the URL of an HTTP server.
func ParseServer(text string) (*url.URL, error) {
	u, err := ParseEndpoint(text)
	if err == nil && u.RawQuery != "" {
		return nil, errors.New("the URL may not have a query")
	}
	return u, err
}

// ParseEndpoint reads a URL to which no path is added, so it may have a query.
func ParseEndpoint(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	switch {
	case err == nil && u.User != nil: // not quoted, for the password's sake
		return nil, errors.New("the URL may not hold a user or password")
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, errors.New("an http:// or https:// URL is expected, such as http://127.0.0.1:9000")
	case u.Fragment != "":
		return nil, errors.New("the URL may not have a fragment")
	case strings.ContainsFunc(u.RawQuery, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, errors.New("the URL's query must have its spaces and other letters than ASCII percent-encoded")
	}
	return u, nil
}

// Protected reports whether nobody on a network can read what is sent to a server.
func Protected(server *url.URL) bool {
	return server.Scheme == "https" || isLoopbackHost(server.Hostname())
}
