package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
)

// readSecret drops the line ends and blank lines that an editor adds, which
// could cost a device a try. Its errors name neither the file nor the variable,
// since a common mistake is to put the secret itself there.
func readSecret(what, file, variable string) (string, error) {
	text, where := os.Getenv(variable), "environment variable"
	if (file == "") == (variable == "") {
		return "", fmt.Errorf("the %s must come from either a file or an environment variable", what)
	} else if file != "" {
		var err error
		if text, err = textfile.Read(file); err != nil {
			return "", fmt.Errorf("the %s's file cannot be read: %w", what, withoutPath(err))
		}
		where = "file"
	}
	lines := slices.DeleteFunc(strings.FieldsFunc(text, func(c rune) bool { return c == '\r' || c == '\n' }),
		func(line string) bool { return strings.TrimSpace(line) == "" })
	switch {
	case len(lines) == 0:
		return "", fmt.Errorf("the %s's %s is empty or not set", what, where)
	case len(lines) > 1 || strings.ContainsRune(lines[0], 0) || strings.TrimSpace(lines[0]) != lines[0]:
		return "", fmt.Errorf("the %s's %s must hold one line, with no space around it", what, where)
	}
	return lines[0], nil
}

// ReadPassword reads the one line of a file, or returns "" if none is named.
func ReadPassword(file string) (string, error) {
	if file == "" {
		return "", nil
	}
	return readSecret("password", file, "")
}

// secret reads the one of stem_file and stem_env that is given.
func (d *document) secret(stem, what, file, variable string) string {
	key := stem + "_file"
	if variable != "" {
		key = stem + "_env"
	}
	secret, err := readSecret(what, d.resolve(file), variable)
	d.check(key, err)
	return secret
}

func withoutPath(err error) error {
	if named, ok := errors.AsType[*fs.PathError](err); ok {
		return named.Err
	}
	return err
}

// checkKeyFile is check for a file that may hold a private key. A value with no
// dot in it may be the key itself, pasted in, and is not repeated.
func (d *document) checkKeyFile(key, value string, err error) bool {
	if !strings.Contains(value, ".") {
		err = withoutPath(err)
	}
	return d.check(key, err)
}

// optionalSecret is secret, or empty if neither is given.
func (d *document) optionalSecret(stem, what, file, variable string) string {
	if file+variable == "" {
		return ""
	}
	return d.secret(stem, what, file, variable)
}
