package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/qifeng-gateway/qifeng/internal/arena"
	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
)

const (
	// anyStrength in auth_strengths lifts the default for tools that write.
	anyStrength = "any"
	// maxFolderDepth ends a loop of links.
	maxFolderDepth = 8
	// maxToolProblems is as many as are reported of a file, which a program may have written with one in each entry.
	maxToolProblems = 20
)

type toolsFile struct {
	Catalogue []toolsEntry `yaml:"catalogue"`
}

type toolsEntry struct {
	Tools []string       `yaml:"tools"`
	Terms termsEntry     `yaml:",inline"`
	Hints settings.Hints `yaml:",inline"`
}

// termsEntry is all that decides on a tool's calls.
type termsEntry struct {
	Class        classEntry    `yaml:"class"`
	LongRunning  bool          `yaml:"long_running" json:",omitzero"`
	Bind         toolBindEntry `yaml:"bind" json:",omitzero"`
	For          Audience      `yaml:"for" json:",omitzero"`
	StockClients bool          `yaml:"stock_clients" json:",omitzero"`
	AlwaysListed bool          `yaml:"always_listed" json:",omitzero"`
}

// A toolReader gathers the entries of a catalogue's files. Those with the same terms become one, so that an entry for each tool costs little.
type toolReader struct {
	*Catalogue
	strong   []string
	searches bool

	listed  map[string]listing
	byTerms map[string]int             // the place in Entries
	domains map[string]*settings.Hints // those that give nothing else, which tools share
	names   arena.Strings
}

// A listing is where a name or a pattern stands.
type listing struct {
	file  *string
	entry int
}

// readTools fills in the entries from a file, or from all the YAML files below a folder.
func (c *Catalogue) readTools(path string, strong []string, searches bool) error {
	paths, err := yamlFilesAt(path, 0)
	if err != nil {
		return err
	} else if len(paths) == 0 {
		return fmt.Errorf("the folder %s has no .yaml or .yml file", path)
	}
	c.Entries = []ToolClass{}
	r := toolReader{Catalogue: c, strong: strong, searches: searches, listed: map[string]listing{}, byTerms: map[string]int{}, domains: map[string]*settings.Hints{}}
	for some := range slices.Chunk(paths, min(runtime.GOMAXPROCS(0), 4)) { // parsing takes many times a file's size
		files, documents := make([]toolsFile, len(some)), make([]*document, len(some))
		var parsing errgroup.Group
		for i, path := range some {
			parsing.Go(func() (err error) {
				documents[i], err = parseTools(path, &files[i])
				return err
			})
		}
		err := parsing.Wait()
		for i := 0; err == nil && i < len(some); i++ {
			err = r.take(documents[i], files[i].Catalogue)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// yamlFilesAt leaves out hidden files and folders, such as an editor's, Git's, or those behind a mounted ConfigMap.
func yamlFilesAt(path string, depth int) (paths []string, _ error) {
	switch info, err := os.Stat(path); {
	case depth == 0 && (err != nil || !info.IsDir()):
		return []string{path}, nil
	case err != nil:
		return nil, err
	case !info.IsDir() && slices.Contains([]string{".yaml", ".yml"}, strings.ToLower(filepath.Ext(path))):
		return []string{path}, nil
	case !info.IsDir():
		return nil, nil
	case depth > maxFolderDepth:
		return nil, fmt.Errorf("%s is more than %d folders deep", path, maxFolderDepth)
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			below, problem := yamlFilesAt(filepath.Join(path, entry.Name()), depth+1)
			paths, err = append(paths, below...), errors.Join(err, problem)
		}
	}
	return paths, err
}

func parseTools(path string, into *toolsFile) (*document, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	return parseBulk(path, text, into)
}

func (r *toolReader) take(d *document, entries []toolsEntry) error {
	path := d.path // and not the document, which would be kept
	for i := 0; i < len(entries) && len(d.problems) < maxToolProblems; i++ {
		entry, key := &entries[i], fmt.Sprintf("catalogue[%d]", i)
		d.require(len(entry.Tools) > 0, key+".tools", "must list at least one name")
		for n, name := range entry.Tools {
			entry.Tools[n] = r.names.Clone(name)
			r.checkName(d, key+".tools", name, entry.Terms.StockClients)
			r.listed[name] = listing{&path, i}
		}
		terms, _ := json.Marshal(&entry.Terms) // texts and flags
		at, known := r.byTerms[string(terms)]
		if !known {
			at, r.byTerms[string(terms)] = len(r.Entries), len(r.Entries)
			r.Entries = append(r.Entries, r.toolClass(d, key, entry.Terms))
		}
		r.Entries[at].Tools = append(r.Entries[at].Tools, entry.Tools...)
		r.noteHints(entry.Tools, entry.Hints)
	}
	return d.err()
}

func (r *toolReader) checkName(d *document, key, name string, opened bool) {
	switch other, repeated := r.listed[name]; {
	case repeated && *other.file == d.path:
		d.failf(key, "%q is in catalogue[%d] already", name, other.entry)
	case repeated:
		d.failf(key, "%q is in catalogue[%d] of %s already", name, other.entry, *other.file)
	case name == "" || name != strings.TrimSpace(name):
		d.failf(key, "%q is neither a tool's exact name nor a pattern such as \"loans_*\"", name)
	case opened && call.IsPattern(name):
		d.failf(key, "%q is a pattern, and stock_clients opens tools only by their exact names", name)
	case r.searches && mcp.IsSearchTool(name):
		d.failf(key, "%q is the name of one of the gateway's own tools on a route with search", name)
	}
}

func (r *toolReader) noteHints(tools []string, hints settings.Hints) {
	if hints.Domain == "" && len(hints.Aliases)+len(hints.Examples) == 0 {
		return
	} else if r.Hints == nil {
		r.Hints = map[string]*settings.Hints{}
	}
	shared := new(hints)
	if len(hints.Aliases)+len(hints.Examples) == 0 {
		shared = cmp.Or(r.domains[hints.Domain], shared)
		r.domains[hints.Domain] = shared
	}
	for _, name := range tools {
		r.Hints[name] = shared
	}
}

func (r *toolReader) toolClass(d *document, key string, entry termsEntry) ToolClass {
	class := ToolClass{
		Class: d.class(key+".class", entry.Class), LongRunning: entry.LongRunning, Bind: d.toolBindings(key+".bind", entry.Bind), For: entry.For, AlwaysListed: entry.AlwaysListed,
	}
	class.StockClients = d.opens(key, entry.StockClients, class.Class)
	for field, given := range reflect.ValueOf(entry.For).Fields() {
		values := given.Interface().([]string)
		d.require(values == nil || len(values) > 0 && !slices.Contains(values, ""), key+".for."+field.Tag.Get("yaml"), "must list its values, or be left out to allow any")
	}
	class.For.AuthStrengths = r.strengths(entry.For.AuthStrengths, class.Impact != call.Read)
	return class
}

// strengths spells out those that a tool takes. It returns none if any will do.
func (r *toolReader) strengths(given []string, writes bool) []string {
	if given == nil && writes {
		given = []string{identity.Strong}
	}
	says := func(word string) bool {
		return slices.ContainsFunc(given, func(value string) bool { return strings.EqualFold(value, word) })
	}
	switch {
	case says(anyStrength):
		return nil
	case says(identity.Strong):
		return slices.Concat(given, []string{identity.Strong}, r.strong)
	}
	return given
}
