package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/files/durable"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
	"github.com/qifeng-gateway/qifeng/internal/partner/evidence"
)

func (c *verifyCommand) expectCheckpoint(links *evidence.Links) error {
	if c.Checkpoint == nil {
		return nil
	}
	var checkpoint evidence.Checkpoint
	err := textfile.ReadJSON(*c.Checkpoint, &checkpoint)
	if err == nil {
		err = links.Expect(checkpoint)
	}
	if err != nil {
		return usage("--checkpoint: %w", err)
	}
	return nil
}

// countMissing names the files that have been taken out. Whoever picks files, or
// moves the oldest to an archive, is only told of the others.
func (c *verifyCommand) countMissing(links *evidence.Links, paths, unlinked []string) (missing int) {
	oldest := filepath.Base(slices.MinFunc(paths, func(a, b string) int { return strings.Compare(filepath.Base(a), filepath.Base(b)) }))
	picked, leftOut := slices.Equal(paths, c.Files), 0
	for _, name := range links.Absent(unlinked) {
		if picked || name < oldest {
			leftOut++
			continue
		}
		missing++
		fmt.Fprintf(os.Stderr, "%s is missing or emptied: a later file names it\n", printable(name))
	}
	for _, name := range links.Unmet() {
		missing++
		fmt.Fprintf(os.Stderr, "%s is missing, or was cut or rewritten, since the checkpoint\n", printable(name))
	}
	if leftOut > 0 {
		fmt.Fprintln(os.Stderr, "earlier files that these name, and that were not checked:", leftOut)
	}
	if len(unlinked) > 0 {
		fmt.Fprintln(os.Stderr, "files of format 1, in which a deleted exchange would not be noticed:", len(unlinked))
	}
	return missing
}

func (c *verifyCommand) saveCheckpoint(links *evidence.Links) error {
	if c.SaveCheckpoint == nil {
		return nil
	}
	return durable.Create(*c.SaveCheckpoint, 0o600, func(w io.Writer) error { return json.NewEncoder(w).Encode(links.Checkpoint()) })
}
