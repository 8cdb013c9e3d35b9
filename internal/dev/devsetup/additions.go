package devsetup

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/template"
)

// An addition is what one name in "init --with" brings. Its folder under with/ has the rest:
// slots.tmpl fills the slots of the common templates, and every other file is written into the set-up.
type addition struct {
	// keys are the stems of the key pairs that it needs.
	keys []string
	// sampleBank says that it comes with the sample bank behind the usual routes, so that all of the set-up works.
	sampleBank bool
	// needs is another addition that comes with it.
	needs string
	// service says that it is one, and secrets, if set, writes those that it needs.
	service bool
	secrets func(dir string) error
}

var additions = map[string]addition{
	"search":    {keys: []string{"partner/retail"}, sampleBank: true},
	"dispatch":  {service: true, sampleBank: true},
	"tokens":    {service: true, sampleBank: true, secrets: writeTokenSecrets},
	"assets":    {service: true, sampleBank: true},
	"payments":  {service: true, sampleBank: true, keys: []string{"bank/proof", "bank/sample-core", "approvers/maker", "approvers/checker", "approvers/second-checker"}},
	"artifacts": {needs: "dispatch", sampleBank: true, keys: []string{"terminal/sign", "terminal/enc"}},
}

const slotsFile = "slots.tmpl"

// RetailAdapterFile is that of the second caller, which comes with search.
const RetailAdapterFile = "adapter-retail.yaml"

// Additions returns the names that Options.With may have.
func Additions() []string { return slices.Sorted(maps.Keys(additions)) }

// tidy checks the names, and leaves each once.
func tidy(with []string) (names []string, _ error) {
	for _, given := range with {
		name := strings.ToLower(strings.TrimSpace(given))
		if _, known := additions[name]; !known {
			return nil, fmt.Errorf("--with: %q is not one of %s", given, strings.Join(Additions(), ", "))
		}
		names = append(names, name, cmp.Or(additions[name].needs, name))
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), nil
}

// WantsSampleBank reports whether any of the additions comes with the sample bank.
func WantsSampleBank(with []string) bool {
	names, _ := tidy(with) // Write says what is wrong
	return slices.ContainsFunc(names, func(name string) bool { return additions[name].sampleBank })
}

// addedFiles returns the source of each file that the additions write, by its name in the set-up.
func addedFiles(with []string) map[string]string {
	sources := map[string]string{}
	for _, name := range with {
		folder := path.Join("with", name)
		_ = fs.WalkDir(files, folder, func(source string, entry fs.DirEntry, _ error) error { // it is embedded
			if !entry.IsDir() && entry.Name() != slotsFile {
				sources[strings.TrimSuffix(source[len(folder)+1:], ".tmpl")] = source
			}
			return nil
		})
	}
	return sources
}

// Slot returns what the additions put in one place of a template.
func (v values) Slot(place string) (string, error) {
	var text strings.Builder
	for _, name := range v.With {
		if part := parse(path.Join("with", name, slotsFile)).Lookup(name + "/" + place); part != nil {
			if err := part.Execute(&text, v); err != nil {
				return "", err
			}
		}
	}
	return text.String(), nil
}

func parse(source string) *template.Template {
	return template.Must(template.New(path.Base(source)).Funcs(templateFuncs).ParseFS(files, "channel.tmpl", source))
}

// In returns the path of one of the set-up's files.
func (v values) In(name string) string { return filepath.Join(v.dir, name) }

// NextAdapterListen is the address of a second adapter.
func (v values) NextAdapterListen() string {
	host, port, _ := net.SplitHostPort(v.AdapterListen) // it was checked
	for next, _ := strconv.Atoi(port); next > 0; {
		next = next%65535 + 1
		if address := net.JoinHostPort(host, strconv.Itoa(next)); address != v.Listen && address != v.UpstreamHost {
			return address
		}
	}
	return v.AdapterListen
}

// NextSteps returns what the additions of a set-up suggest trying.
func NextSteps(dir string, options Options) (_ string, err error) {
	v := values{dir: dir, Options: options, AppID: AppID}
	if v.With, err = tidy(options.With); err != nil {
		return "", err
	}
	return v.Slot("next")
}
