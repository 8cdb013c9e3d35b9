// Package textfile reads and creates the small files that people edit.
package textfile

import (
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/qifeng-gateway/qifeng/internal/files/durable"
)

const maxSize = 16 << 20

// Read returns a file's text, as Decode does.
func Read(path string) (string, error) {
	content, err := ReadBytes(path)
	if err != nil {
		return "", err
	}
	return Decode(content)
}

// ReadBytes returns a file's content as it is.
func ReadBytes(path string) ([]byte, error) { return ReadAtMost(path, maxSize) }

// ReadAtMost is ReadBytes with another limit, in whole MiB.
func ReadAtMost(path string, limit int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if len(content) > limit {
		return nil, fmt.Errorf("%s is over %d MiB", path, limit>>20)
	}
	return content, err
}

// Decode returns text without a byte-order mark, its lines ended by LF.
func Decode(content []byte) (string, error) {
	text, err := WithoutBOM(content)
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), err
}

// WithoutBOM returns UTF-8 without a byte-order mark. It copies nothing that begins with ASCII, and so has none.
func WithoutBOM(content []byte) ([]byte, error) {
	if len(content) > 0 && content[0] < utf8.RuneSelf {
		return content, nil
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	return text, err
}

// ReadJSON decodes a file of any size, with or without a byte-order mark.
func ReadJSON(path string, into any) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if text, err = WithoutBOM(text); err == nil {
		err = json.Unmarshal(text, into)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// ReplaceJSON writes indented JSON in one step, for a file that running gateways read.
func ReplaceJSON(path string, value any) error {
	return durable.Replace(path, 0o666, func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	})
}

// ReadPEM is Read without the spaces that pasting leaves around lines, or the
// byte-order marks of files that were joined.
func ReadPEM(path string) (trimmed []byte, err error) {
	text, err := Read(path)
	for line := range strings.Lines(text) {
		trimmed = append(trimmed, strings.TrimSpace(strings.TrimPrefix(line, "\ufeff"))+"\n"...)
	}
	return trimmed, err
}

// Create writes a file that must not exist yet.
func Create(path string, content []byte, mode os.FileMode) error {
	return durable.Create(path, mode, durable.Bytes(content))
}

// Unchanged reports whether two looks at a path found the same file as it was. Nil stands for no file.
func Unchanged(a, b fs.FileInfo) bool {
	return a == nil && b == nil || os.SameFile(a, b) && a.ModTime().Equal(b.ModTime()) && a.Size() == b.Size()
}
