package child

import (
	"fmt"
	"os/exec"
)

// Find returns a program's path. It also looks in /usr/sbin, which is not on the PATH of Debian's ordinary users.
func Find(program string) (string, error) {
	for _, candidate := range []string{program, "/usr/sbin/" + program} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not installed", program)
}
