package asset

import (
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// BundleFile is in a pulled folder, and has all that the rest was made from.
const BundleFile = ".qifeng-assets.json"

// A Bundle is a session's assets, as they were pulled.
type Bundle struct {
	Format  int    `json:"qifeng_assets"`
	Session string `json:"session"`
	Assets  []Copy `json:"assets"`
}

// Lay checks each seal, and returns the files of the folder. The first of two assets with one name keeps it.
func (b Bundle) Lay(keys *envelope.Keyring) (Files, error) {
	if b.Format != 1 {
		return nil, fmt.Errorf("%s has format %d, and this release reads only 1", BundleFile, b.Format)
	}
	laid, taken := Files{}, map[string]bool{}
	for _, c := range b.Assets {
		if err := c.verify(keys); err != nil {
			return nil, err
		} else if c.Kind.Stands() {
			laid["AGENTS.md"] += c.Text() + "\n"
			continue
		}
		folder := path.Base(path.Dir(c.ID)) + "/"
		stem := folder + c.Name()
		if taken[stem] {
			stem = folder + strings.ReplaceAll(c.ID, "/", "--")
		}
		if taken[stem] = true; c.Kind != Skill {
			laid[stem+".md"] = c.Text()
			continue
		}
		for name, text := range c.Files {
			laid[stem+"/"+name] = text
		}
		laid[stem+"/"+Skill.Main()] = c.Text()
	}
	for name := range laid {
		if !fs.ValidPath(name) {
			return nil, fmt.Errorf("%q is no path within a folder", name)
		}
	}
	return laid, nil
}

func (c Copy) verify(keys *envelope.Keyring) error {
	if c.Files.Digest() != c.Digest {
		return fmt.Errorf("%q does not match its digest", c.Version)
	} else if _, err := keys.CheckSeal([]byte(c.Seal), c.Hash()); err != nil {
		return fmt.Errorf("%q: %w", c.Version, err)
	}
	for _, e := range c.Extensions {
		if err := e.verify(keys); err != nil {
			return err
		} else if e.Kind != Extension {
			return fmt.Errorf("%q is no extension", e.Version)
		}
	}
	return nil
}
