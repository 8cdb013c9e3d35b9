// Package textfile reads and creates the small files that people edit.
package textfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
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
func ReadBytes(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	if len(content) > maxSize {
		return nil, fmt.Errorf("%s is over 16 MiB", path)
	}
	return content, err
}

// Decode returns text without a byte-order mark, its lines ended by LF.
func Decode(content []byte) (string, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), err
}

// ReadJSON decodes a file of any size, with or without a byte-order mark.
func ReadJSON(path string, into any) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text); err == nil {
		err = json.Unmarshal(text, into)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// ReplaceJSON writes indented JSON in one step, for a file that running gateways read.
func ReplaceJSON(path string, value any) error {
	draft, err := os.Create(fmt.Sprint(path, ".", os.Getpid()))
	if err != nil {
		return err
	}
	encoder := json.NewEncoder(draft)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err = errors.Join(encoder.Encode(value), draft.Sync(), draft.Close()); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	return nil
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
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}
