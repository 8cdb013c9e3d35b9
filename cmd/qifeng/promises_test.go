package main

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestCommandsAndFlagsAreKept(t *testing.T) {
	var names []string
	var add func(*kong.Node)
	add = func(command *kong.Node) {
		names = append(names, command.FullPath())
		for _, flag := range command.Flags {
			if names = append(names, command.FullPath()+" --"+flag.Name); flag.Short != 0 {
				names = append(names, command.FullPath()+" -"+string(flag.Short))
			}
		}
		for _, child := range command.Children {
			if !child.Hidden {
				add(child)
			}
		}
	}
	add(newParser(t.Context()).Model.Node)
	testkit.Promised(t, "testdata/promised-commands.txt", names)
}

func TestExportedNamesAreKeptAndHaveExamples(t *testing.T) {
	t.Parallel()
	compiled := map[string]string{}
	for line := range strings.Lines(string(testkit.Must(exec.Command("go", listLikeThisBuild()...).Output()))) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		compiled[path] = file
	}
	packages := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) })
	var names []string
	for path := range compiled {
		folder := strings.TrimPrefix(path, module)
		if strings.Contains(path, "/internal/") || strings.HasPrefix(folder, "cmd/") || strings.HasPrefix(folder, "services") && !strings.HasSuffix(folder, "/worker") && !strings.HasSuffix(folder, "/core") {
			continue
		}
		exported := exportsOf(testkit.Must(packages.Import(path)))
		if _, err := os.Stat(filepath.Join(repository, folder, "example_test.go")); err != nil && exported != nil {
			t.Errorf("%s has no example", folder)
		}
		for _, name := range exported {
			names = append(names, folder+": "+name)
		}
	}
	// All that was promised must exist, and all that is shown must be promised. Other names are free.
	const list = "testdata/promised-go.txt"
	promised, shown := strings.Split(string(testkit.Must(os.ReadFile(list))), "\n"), shownGoNames(names, pagesAndExamples(t))
	testkit.Promised(t, list, slices.DeleteFunc(names, func(name string) bool { return !shown[name] && !slices.Contains(promised, name) }))
}

// listLikeThisBuild names each package's export data, which under the same flags is compiled already.
func listLikeThisBuild() []string {
	build, _ := debug.ReadBuildInfo()
	race := slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	return []string{"list", fmt.Sprint("-race=", race), "-export", "-f", "{{.ImportPath}} {{.Export}}", module + "..."}
}

// exportsOf has a line for each name, field and method. An interface is one line, as it may not grow.
func exportsOf(p *types.Package) (lines []string) {
	add := func(prefix string, t types.Type) {
		text := types.TypeString(t, func(other *types.Package) string { return other.Name() })
		lines = append(lines, prefix+" "+parameterName.ReplaceAllString(text, "$1$2"))
	}
	for _, name := range p.Scope().Names() {
		object := p.Scope().Lookup(name)
		if _, isType := object.(*types.TypeName); !object.Exported() {
			continue
		} else if !isType {
			add(name, object.Type())
			continue
		}
		if fields, isStruct := object.Type().Underlying().(*types.Struct); isStruct {
			lines = append(lines, name+" struct")
			for field := range fields.Fields() {
				if field.Exported() {
					add(name+"."+field.Name(), field.Type())
				}
			}
		} else {
			add(name, object.Type().Underlying())
		}
		for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
			if method.Obj().Exported() {
				add(name+"."+method.Obj().Name(), method.Type())
			}
		}
	}
	return lines
}

// A parameter's name is no promise.
var parameterName = regexp.MustCompile(`(\(|, )\w+ ([^ ])`)
