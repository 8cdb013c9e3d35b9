package config

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"

	"github.com/qifeng-gateway/qifeng/internal/files/durable"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
)

// The line "apps:", its end, and the indentation of its first item.
var appsSection = regexp.MustCompile(`(?m)^(?:\x{feff})?apps:[ \t]*(?:#[^\r\n]*)?(\r?\n)(?:[ \t]*(?:#[^\r\n]*)?\r?\n)*( *)- `)

// AddApp puts an entry first under apps, and keeps every other byte of the file. It changes nothing unless vet accepts the result.
func AddApp(path string, entry yaml.MapSlice, vet func(*Gateway, error) error) error {
	text, readErr := os.ReadFile(path)
	item, encodeErr := yaml.MarshalWithOptions([]yaml.MapSlice{entry}, yaml.CustomMarshaler(quoted))
	if err := errors.Join(readErr, encodeErr); err != nil {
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
	text = slices.Concat(text[:at[3]], lines, text[at[3]:])

	decoded, err := textfile.Decode(text)
	if err != nil {
		return err
	}
	if err := vet(parseGateway(path, decoded)); err != nil {
		return err
	}
	return durable.Replace(path, 0o644, durable.Bytes(text))
}

var plainWord = regexp.MustCompile(`^[a-z]+(_[a-z]+)*$`)

// quoted keeps a value text, whatever YAML might take it for.
func quoted(text string) ([]byte, error) {
	if plainWord.MatchString(text) && !strings.Contains(" null true false ", " "+text+" ") {
		return []byte(text), nil
	}
	return fmt.Appendf(nil, "%q", text), nil
}
