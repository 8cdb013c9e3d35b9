package pack

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
	"github.com/qifeng-gateway/qifeng/internal/protocol/asset"
)

const (
	maxFile    = 1 << 20
	maxAsset   = 8 << 20
	maxFolder  = 128 << 20
	maxEntries = 100000
	maxDepth   = 16
	// MaxAssets is for one folder, and for one package.
	MaxAssets = 5000
)

// A reader reads one folder.
type reader struct {
	root        *os.Root
	dir         string
	application string // of plain skills

	names    []string // sorted
	size     int
	assets   []*Asset
	findings Findings
}

// Read takes one skill, a folder of skills, one application's package, or the layered layout. Plain skills that name no application go to the given one.
func Read(dir, application string) ([]*Asset, Findings, error) {
	if strings.EqualFold(filepath.Base(dir), asset.Skill.Main()) {
		dir = filepath.Dir(dir)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = root.Close() }() // it was only read
	r := &reader{root: root, dir: dir, application: application}
	if err := r.walk(); err != nil {
		return nil, nil, err
	}
	r.readAll()
	if len(r.assets) > MaxAssets {
		r.findings.fail(r.at(".", 1), "contract/size", "Publish it in parts", "the folder has over %d assets", MaxAssets)
		return nil, r.findings, nil
	} else if len(r.assets) == 0 && r.findings.Err() == nil {
		r.findings.fail(r.at(".", 1), "contract/layout", "Give a folder with a SKILL.md, a folder of those, or one with platform, domains or apps", "there is no asset here")
	}
	r.resolve()
	return r.assets, r.findings, nil
}

func (r *reader) at(name string, line int) place { return place{filepath.Join(r.dir, name), line} }

// litter is what editors and systems leave behind.
var litter = regexp.MustCompile(`(?i)^(\..+|.*~|thumbs\.db|desktop\.ini|__macosx)$`)

func (r *reader) walk() error {
	entries := 0
	err := fs.WalkDir(r.root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		switch entries++; {
		case err != nil:
			return err
		case entries > maxEntries || strings.Count(name, "/") >= maxDepth:
			r.findings.fail(r.at(name, 1), "contract/size", "Give the folder that has only the assets", "there are over %d entries, or folders %d deep", maxEntries, maxDepth)
			r.names = nil
			return fs.SkipAll
		case litter.MatchString(entry.Name()) && name != "." && entry.IsDir():
			return fs.SkipDir
		case litter.MatchString(entry.Name()), entry.IsDir():
			return nil
		}
		if info, err := r.root.Stat(name); err != nil {
			r.findings.fail(r.at(name, 1), "contract/link", "Put the file itself here", "this link leaves the folder, or leads nowhere")
		} else if !info.Mode().IsRegular() {
			r.findings.fail(r.at(name, 1), "contract/link", "Put the files themselves here", "this is a link to a folder, or no ordinary file")
		} else {
			r.names = append(r.names, name)
		}
		return nil
	})
	slices.Sort(r.names)
	return err
}

// below returns the names in a folder, at any depth.
func (r *reader) below(folder string) []string {
	if folder == "." {
		return r.names
	}
	first, _ := slices.BinarySearch(r.names, folder+"/")
	end, _ := slices.BinarySearch(r.names, folder+"0") // the character after the slash
	return r.names[first:end]
}

var (
	inLayout  = regexp.MustCompile(`(?i)^(platform|(?:domains|apps)/[^/]+)/(.+)$`)
	inPackage = regexp.MustCompile(`(?i)^(?:(sops|knowledge|extensions|agents)/([^/]+)\.md|(env|evals)/([^/]+)\.ya?ml|(agents|profile)\.md|(package)\.ya?ml|(skills)/[^/]+/skill\.md)$`)
)

func isSkill(name string) bool { return strings.EqualFold(path.Base(name), asset.Skill.Main()) }

func (r *reader) readAll() {
	absolute, _ := filepath.Abs(r.dir) // it was opened
	if i := slices.IndexFunc(r.names, func(name string) bool { return isSkill(name) && path.Dir(name) == "." }); i >= 0 {
		r.readSkill("", r.names[i], filepath.Base(absolute))
		return
	}
	// A package's own folder is read as if it stood in the layout.
	prefix, above := "", strings.ToLower(filepath.Base(filepath.Dir(absolute)))
	switch own := filepath.Base(absolute); {
	case own == Platform:
		prefix = Platform + "/"
	case above == "domains":
		prefix = "domains/" + own + "/"
	case above == "apps", slices.ContainsFunc(r.names, regexp.MustCompile(`(?i)^(package\.ya?ml|profile\.md)$`).MatchString):
		prefix = "apps/" + own + "/"
	}
	layered := slices.ContainsFunc(r.names, func(name string) bool {
		parts := inLayout.FindStringSubmatch(prefix + name)
		return parts != nil && inPackage.MatchString(parts[2])
	})
	taken := map[string]bool{}
	for _, name := range slices.SortedStableFunc(slices.Values(r.names), func(a, b string) int { return strings.Count(a, "/") - strings.Count(b, "/") }) {
		parts, isOwn := inLayout.FindStringSubmatch(prefix+name), false
		switch {
		case taken[name] || len(r.assets) > MaxAssets:
		case layered && parts != nil:
			isOwn = r.readInPackage(strings.ToLower(parts[1]), parts[2], name)
		case isSkill(name) && layered:
			r.findings.fail(r.at(name, 1), "contract/layout", "Move it to the skills of its package", "this skill is outside the layered layout")
		case isSkill(name):
			r.readSkill("", name, path.Base(path.Dir(name)))
			isOwn = true
		case !layered && strings.HasPrefix(name, "evals/") && inPackage.MatchString(name):
			r.readInPackage("apps/"+r.application, name, name)
		}
		if isOwn && isSkill(name) {
			for _, own := range r.below(path.Dir(name)) {
				taken[own] = true
			}
		}
	}
}

// readInPackage reports whether the file has a place in a package.
func (r *reader) readInPackage(pkg, within, name string) bool {
	parts := inPackage.FindStringSubmatch(strings.ToLower(within))
	if parts == nil {
		if _, isText := r.text(name); isText && !strings.HasPrefix(strings.ToLower(within), "readme") {
			r.findings.warn(r.at(name, 1), "contract/layout", "Move it to where the layout has its kind", "this is no asset, and is left out")
		}
		return false
	}
	folder, stem, isApp := cmp.Or(parts[1], parts[3], parts[5], parts[6], parts[7]), cmp.Or(parts[2], parts[4]), Application(pkg) != ""
	switch _, id, _ := strings.Cut(pkg, "/"); {
	case pkg != Platform && !config.PackageName.MatchString(id):
		r.findings.fail(r.at(name, 1), "contract/layout", "Name the folder with its ID in the directory", "%q is no ID of an application or a domain", id)
	case folder == "agents" && pkg != Platform, !isApp && slices.Contains([]string{"extensions", "env", "evals", "profile", "package"}, folder):
		r.findings.fail(r.at(name, 1), "contract/layout", "Only the platform has standing instructions, and only an application a profile, extensions, environments and cases", "%s may not have this", pkg)
	case folder == "skills":
		r.readSkill(pkg, name, path.Base(path.Dir(name)))
	case folder == "profile", folder == "package":
		r.readProfile(pkg, name, folder == "package")
	case folder == "agents" && stem == "":
		r.readText(asset.Instructions, pkg+"/instructions", name)
	default:
		kinds := map[string]asset.Kind{"sops": asset.Procedure, "knowledge": asset.Knowledge, "extensions": asset.Extension, "agents": asset.Instructions, "env": asset.Environment, "evals": asset.Evals}
		r.readText(kinds[folder], pkg+"/"+folder+"/"+stem, name)
	}
	return true
}

// text returns a file without a BOM and with plain line ends, so that its digest is the same in every checkout.
func (r *reader) text(name string) (_ string, ok bool) {
	content, mode, err := r.bytes(name)
	if r.size += len(content); err != nil {
		r.findings.fail(r.at(name, 1), "contract/size", "Split it, or leave it out", "%v", err)
		return "", false
	}
	text, err := textfile.Decode(content)
	switch {
	case isScript(name, text, mode):
		r.findings.fail(r.at(name, 1), "conflict/script", "Remove it, and offer what it does as a tool", "an asset may have no script, hook or executable")
	case err != nil || !utf8.ValidString(text) || strings.Contains(text, "\x00"):
		r.findings.fail(r.at(name, 1), "contract/encoding", "Save it as UTF-8, or leave it out", "this is not text in UTF-8")
	default:
		r.checkText(name, text)
		return text, true
	}
	return "", false
}

func (r *reader) bytes(name string) ([]byte, fs.FileMode, error) {
	info, err := r.root.Stat(name)
	if err != nil {
		return nil, 0, err
	} else if info.Size() > maxFile || r.size > maxFolder {
		return nil, 0, fmt.Errorf("a file may have %d MiB, and a folder %d MiB", maxFile>>20, maxFolder>>20)
	}
	file, err := r.root.Open(name)
	if err != nil {
		return nil, 0, err
	}
	defer func() { _ = file.Close() }() // it was only read
	content, err := io.ReadAll(io.LimitReader(file, maxFile))
	return content, info.Mode(), err
}

// resolve turns the short names in links into IDs.
func (r *reader) resolve() {
	ids, short := map[string]bool{}, map[string][]string{}
	for _, a := range r.assets {
		if ids[a.ID] {
			r.findings.fail(a.at("name"), "contract/name", "Rename one of them", "another asset is %s too", a.ID)
		}
		ids[a.ID] = true
		for _, name := range slices.Compact([]string{a.Name(), a.alias}) {
			short[name], short[PackageOf(a.ID)+" "+name] = append(short[name], a.ID), append(short[PackageOf(a.ID)+" "+name], a.ID)
		}
	}
	for _, a := range r.assets {
		links := []*string{&a.Extends, &a.Supersedes, &a.EvalSet}
		lists := [][]string{a.DependsOn, a.Refs}
		for _, c := range a.cases {
			lists = append(lists, c.Loads)
		}
		for _, list := range lists {
			for i := range list {
				links = append(links, &list[i])
			}
		}
		for _, link := range links {
			*link = resolveLink(a, *link, short)
		}
		a.seal()
	}
}

func resolveLink(from *Asset, link string, short map[string][]string) string {
	if link == "" || inLayout.MatchString(link) {
		return link
	}
	for _, key := range []string{PackageOf(from.ID) + " " + link, link} {
		if len(short[key]) > 8 {
			break
		} else if others := slices.DeleteFunc(slices.Clone(short[key]), func(id string) bool { return id == from.ID }); len(others) == 1 {
			return others[0]
		}
	}
	return PackageOf(from.ID) + "/" + link
}
