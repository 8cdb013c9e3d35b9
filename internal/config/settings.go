package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
)

// publicFiles are the keys that name a file whose digest gives no secret away.
var publicFiles = []string{"ca", "cedar", "certificate", "certificates", "file", "subject_of", "tools"}

// Path returns where the config was read.
func (g *Gateway) Path() string { return g.path }

// Settings returns each value in the config, for the audit log, under a name
// such as "apps[acme].signing_keys[0].public_key". The config itself holds no secrets.
func (g *Gateway) Settings() map[string]string {
	settings, _ := settingsOf(g.path, g.text) // it has been parsed before
	return settings
}

// ReadSettings returns the Settings of a file that need not load.
func ReadSettings(path string) (map[string]string, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	return settingsOf(path, text)
}

// AppOf returns the app that a setting belongs to, if any.
func AppOf(setting string) string {
	rest, ofApp := strings.CutPrefix(setting, "apps[")
	if app, _, _ := strings.Cut(rest, "]"); ofApp {
		return app
	}
	return ""
}

func settingsOf(path, text string) (map[string]string, error) {
	var tree any
	d, err := parse(path, text, &tree)
	if err != nil {
		return nil, err
	}
	settings := map[string]string{}
	d.flatten(settings, "", "", tree)
	return settings, nil
}

// flatten names a list's items by what they are, so that adding one changes no other.
func (d *document) flatten(settings map[string]string, name, key string, node any) {
	switch node := node.(type) {
	case map[string]any:
		for key, child := range node {
			d.flatten(settings, strings.TrimPrefix(name+"."+key, "."), key, child)
		}
	case []any:
		for i, item := range node {
			label := item
			if section, isSection := item.(map[string]any); isSection {
				label = cmp.Or(section["id"], section["name"], section["path"], any(i))
			}
			d.flatten(settings, fmt.Sprintf("%s[%s]", name, withoutQuery(fmt.Sprint(label))), key, item)
		}
	default:
		settings[name] = d.describeSetting(key, fmt.Sprint(node))
	}
}

// describeSetting adds what a file holds to its name, since a key can be swapped without a change to the config.
func (d *document) describeSetting(key, value string) string {
	if strings.Contains(value, identity.APIKeyPrefix) { // pasted in place of its digest
		return "(an API key)"
	} else if key == "public_key" {
		if public, err := keyfile.Public(d.resolve(value)); err == nil {
			return fmt.Sprintf("%s (key %s)", value, public.ID())
		}
	} else if slices.Contains(publicFiles, key) {
		if content, err := textfile.ReadBytes(d.resolve(value)); err == nil {
			return fmt.Sprintf("%s (SM3 %.8x)", value, sm3.Sum(content))
		}
	}
	return cmp.Or(withoutQuery(value), `""`)
}

// withoutQuery leaves out the one part of a URL that could be a secret.
func withoutQuery(value string) string {
	if location, _, asks := strings.Cut(value, "?"); asks && strings.Contains(location, "://") {
		return location + "?…"
	}
	return value
}
