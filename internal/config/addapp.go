package config

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
)

// The line "apps:", its end, and the indentation of its first item.
var appsSection = regexp.MustCompile(`(?m)^(?:\x{feff})?apps:[ \t]*(?:#[^\r\n]*)?(\r?\n)(?:[ \t]*(?:#[^\r\n]*)?\r?\n)*( *)- `)

// AddApp puts an entry first under apps, and keeps every other byte of the file. It changes nothing unless the result loads.
func AddApp(path string, entry yaml.MapSlice) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	text, readErr := os.ReadFile(path)
	info, statErr := os.Stat(path)
	item, encodeErr := yaml.MarshalWithOptions([]yaml.MapSlice{entry}, yaml.CustomMarshaler(quoted))
	if err := errors.Join(readErr, statErr, encodeErr); err != nil {
		return err
	}
	at := appsSection.FindSubmatchIndex(text)
	if at == nil {
		return fmt.Errorf("%s has no line \"apps:\" in UTF-8 with a list below it; add this by hand:\n%s", path, item)
	}
	var lines []byte
	for line := range bytes.Lines(item) {
		lines = slices.Concat(lines, text[at[4]:at[5]], bytes.TrimSuffix(line, []byte("\n")), text[at[2]:at[3]])
	}

	// Its name also keeps two of these from running at once.
	draft, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(draft.Name()) }()
	_, err = draft.Write(slices.Concat(text[:at[3]], lines, text[at[3]:]))
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if _, err := LoadGateway(draft.Name()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}

var plainWord = regexp.MustCompile(`^[a-z]+(_[a-z]+)*$`)

// quoted keeps a value text, whatever YAML might take it for.
func quoted(text string) ([]byte, error) {
	if plainWord.MatchString(text) && !strings.Contains(" null true false ", " "+text+" ") {
		return []byte(text), nil
	}
	return fmt.Appendf(nil, "%q", text), nil
}
