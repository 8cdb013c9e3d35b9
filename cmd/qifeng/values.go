package main

import (
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// An appID is never empty, which would mean all apps or none.
type appID string

func (a *appID) UnmarshalText(text []byte) error {
	if *a = appID(text); !envelope.ValidAppID(string(text)) {
		return errors.New("an app's ID is 1 to 64 letters, digits, dots, underscores or hyphens")
	}
	return nil
}

// A searchText is never empty, which would match everything.
type searchText string

func (s *searchText) UnmarshalText(text []byte) error {
	if *s = searchText(text); len(text) == 0 {
		return errors.New("it is empty")
	}
	return nil
}

type hexPrefix string

var hexDigits = regexp.MustCompile(`^[0-9a-fA-F]{4,64}$`)

func (h *hexPrefix) UnmarshalText(text []byte) error {
	if *h = hexPrefix(text); !hexDigits.Match(text) {
		return errors.New("4 to 64 hex digits are expected")
	}
	return nil
}

type moment struct{ at time.Time }

func (m *moment) UnmarshalText(text []byte) (err error) {
	if ago, err := time.ParseDuration(string(text)); err == nil && ago >= 0 {
		m.at = time.Now().Add(-ago)
		return nil
	}
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if m.at, err = time.Parse(layout, string(text)); err == nil {
			return nil
		}
	}
	return fmt.Errorf("%q is not a date, a time with its zone, or a duration, such as 2027-01-31, 2027-01-31T08:00:00+08:00 or 2h", text)
}
