package bench

import (
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/content/search"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
)

//go:embed bankset/*.jsonl
var bankSet embed.FS

// A searchSet is tools, and queries labelled with the tools that they need.
type searchSet struct {
	name    string
	tools   []search.Tool
	queries []labelledQuery
}

type labelledQuery struct {
	Query    string   `json:"query"`
	Relevant []string `json:"relevant"`
}

// readSearchSet reads a folder, or else the set that is built in.
func readSearchSet(dir string) (*searchSet, error) {
	set := &searchSet{name: filepath.Base(dir)}
	files := os.DirFS(dir)
	if dir == "" {
		set.name, dir = "bank (model-labelled)", "bankset"
		files, _ = fs.Sub(bankSet, dir) // the name is valid
	}
	known := map[string]bool{}
	err := readLines(files, dir, "tools.jsonl", func(line []byte) error {
		var tool struct {
			Name string `json:"name"`
		}
		if err := json.Unmarshal(line, &tool); err != nil {
			return err
		} else if tool.Name == "" || known[tool.Name] {
			return fmt.Errorf("the name %q is empty, or an earlier tool has it", tool.Name)
		}
		known[tool.Name], set.tools = true, append(set.tools, search.Tool{Name: tool.Name, Definition: line})
		return nil
	})
	if err != nil {
		return nil, err
	}
	return set, readLines(files, dir, "queries.jsonl", func(line []byte) error {
		var q labelledQuery
		if err := json.Unmarshal(line, &q); err != nil {
			return err
		} else if strings.TrimSpace(q.Query) == "" || len(q.Query) > search.MaxQuery || len(q.Relevant) == 0 {
			return fmt.Errorf(`it needs a "query" of 1 to %d bytes, and the names of its tools in "relevant"`, search.MaxQuery)
		} else if at := slices.IndexFunc(q.Relevant, func(name string) bool { return !known[name] }); at >= 0 {
			return fmt.Errorf("tools.jsonl has no tool %q", q.Relevant[at])
		}
		q.Relevant = slices.Compact(slices.Sorted(slices.Values(q.Relevant)))
		set.queries = append(set.queries, q)
		return nil
	})
}

// readLines visits the lines of a file that are not blank. There must be one.
func readLines(files fs.FS, dir, name string, visit func(line []byte) error) error {
	path := filepath.Join(dir, name)
	content, err := fs.ReadFile(files, name)
	if err != nil {
		return fmt.Errorf("%s: %w", path, errors.Unwrap(err))
	}
	text, err := textfile.Decode(content)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	} else if strings.TrimSpace(text) == "" {
		return fmt.Errorf("%s is empty", path)
	}
	for i, line := range strings.Split(text, "\n") {
		if strings.TrimSpace(line) == "" {
			continue
		} else if err := visit([]byte(line)); err != nil {
			return fmt.Errorf("%s:%d: %w", path, i+1, err)
		}
	}
	return nil
}
