package config

import "slices"

// IsAdapter tells an adapter's config from a gateway's, by the keys that only it has.
func IsAdapter(path string) (bool, error) {
	d, err := load(path, new(map[string]any))
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(d.places, func(p place) bool { return p.key == "gateway" || p.key == "app_id" || p.key == "bank_keys" }), nil
}
