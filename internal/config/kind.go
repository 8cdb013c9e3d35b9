package config

import (
	"fmt"
	"slices"
)

// IsAdapter tells an adapter's config from a gateway's, by the keys that only it has.
func IsAdapter(path string) (bool, error) {
	d, err := load(path, new(map[string]any))
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(d.places, func(p place) bool { return p.key == "gateway" || p.key == "app_id" || p.key == "bank_keys" }), nil
}

// noteKind adds to an error that a file seems to be meant for the other end.
func noteKind(err error, path string, wantAdapter bool) error {
	switch isAdapter, unreadable := IsAdapter(path); {
	case unreadable != nil || isAdapter == wantAdapter:
		return err
	case isAdapter:
		return fmt.Errorf("%w\nIt looks like an adapter's config, and a gateway's is needed", err)
	}
	return fmt.Errorf("%w\nIt looks like a gateway's config, and an adapter's is needed", err)
}
