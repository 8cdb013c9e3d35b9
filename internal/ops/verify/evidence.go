package verify

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/files/durable"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/internal/partner/evidence"
)

// expandFolders replaces each folder by its evidence files.
func expandFolders(given []string) (paths []string, err error) {
	for _, path := range given {
		files := []string{path}
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			if files, err = evidence.Files(path); err != nil {
				return nil, err
			} else if len(files) == 0 {
				return nil, fmt.Errorf("the directory %s holds no evidence files", path)
			}
		}
		paths = append(paths, files...)
	}
	return paths, nil
}

// An opener calls read with the file at path.
type opener func(path string, read func(*bufio.Reader) error) error

// checker returns one for all exchanges, or with questions, for the one that they are about.
func (j *Job) checker(v *envelope.Verifier, asked *questions) (*evidence.Checker, error) {
	partnerKeys, err := keyfile.Publics("--partner-key", j.PartnerKey)
	if err != nil {
		return nil, console.Usage(err)
	}
	checker := &evidence.Checker{Verifier: *v, PartnerKeys: partnerKeys, Restore: j.Restore, Content: io.Discard}
	if asked != nil {
		checker.Pick, checker.Claim, checker.Verifier.Witness = &asked.pick, &asked.claim, asked.see
	}
	return checker, nil
}

func (j *Job) checkEvidence(v *envelope.Verifier, asked *questions, paths []string, open opener) error {
	switch one := j.RequestDigest != nil; {
	case one && (j.Checkpoint != nil || j.SaveCheckpoint != nil):
		return console.Usagef("a checkpoint is about all exchanges; leave out --request-digest")
	case !one && (asked.any() || len(j.Restore) > 0):
		return console.Usagef("these flags are about one exchange; pick it with --request-digest")
	case !one:
		asked = nil
	}
	checker, err := j.checker(v, asked)
	if err != nil {
		return err
	} else if asked == nil {
		return j.checkAll(checker, paths, open)
	}
	checker.Content = asked.content()
	found, err := pickOne(checker, paths, open)
	if err != nil {
		return err
	}
	return j.conclude(found, asked)
}

var errNoSuchRequest = fmt.Errorf("%w: the evidence has no such request", envelope.ErrWrongRequest)

func pickOne(checker *evidence.Checker, paths []string, open opener) (found *evidence.Result, _ error) {
	copies := 0
	checker.Report = func(r *evidence.Result) { found, copies = r, copies+1 }
	damaged, _, err := readEvidence(checker, paths, open)
	switch {
	case err != nil:
		return nil, err
	case copies == 0:
		return nil, fmt.Errorf("rejected: %w", errNoSuchRequest)
	case len(checker.Pick.Found) > 1:
		return nil, console.Usagef("--request-digest needs more digits, since these all begin so: %s", strings.Join(checker.Pick.Found, ", "))
	case copies > 1:
		return nil, fmt.Errorf("rejected: the evidence has this request %d times", copies)
	case damaged > 0:
		fmt.Fprintln(os.Stderr, "the verdict is on this exchange alone, whatever else is damaged")
	}
	return found, nil
}

// checkAll prints a line for each exchange, and exits as the worst of them would.
func (j *Job) checkAll(checker *evidence.Checker, paths []string, open opener) error {
	counts, total, out := map[standing]int{}, 0, bufio.NewWriter(os.Stdout)
	checker.Report = func(r *evidence.Result) {
		counts[standingOf(r)]++
		total++
		_, _ = fmt.Fprintln(out, r.Request.Digest, standingOf(r), console.Printable(reason(r)+details(r))) // Flush reports it
	}
	if err := j.expectCheckpoint(&checker.Links); err != nil {
		return err
	}
	damaged, unlinked, err := readEvidence(checker, paths, open)
	if err = errors.Join(err, out.Flush()); err != nil {
		return err
	}
	missing := j.countMissing(&checker.Links, paths, unlinked)
	summary := fmt.Errorf("%d exchanges: %d complete, %d ended early, %d cut, %d rejected; %d of %d files damaged",
		total, counts[complete], counts[ended], counts[cut], counts[rejected], damaged, len(paths))
	if missing > 0 {
		return fmt.Errorf("%w; %d missing", summary, missing)
	} else if total == 0 || damaged > 0 || counts[rejected] > 0 {
		return summary
	} else if err := j.saveCheckpoint(&checker.Links); err != nil {
		return console.Usage(err)
	}
	switch {
	case counts[cut] > 0 && !j.AllowCut:
		return summary
	case counts[complete] < total:
		return console.Incomplete(summary)
	}
	fmt.Fprintln(os.Stderr, summary)
	return nil
}

// readEvidence goes on past a damaged file, which it names. It also returns the names of the files of format 1.
func readEvidence(checker *evidence.Checker, paths []string, open opener) (damaged int, unlinked []string, err error) {
	defer checker.Finish()
	for _, path := range paths {
		before := checker.Links.Unlinked
		err := open(path, func(file *bufio.Reader) error { return checker.Read(file) })
		if checker.Links.Unlinked > before {
			unlinked = append(unlinked, filepath.Base(path))
		}
		switch {
		case errors.Is(err, evidence.ErrDamaged):
			damaged++
			fallthrough
		case errors.Is(err, evidence.ErrUnfinished):
			fmt.Fprintf(os.Stderr, "%s: %v\n", path, err)
		case err != nil:
			return damaged, unlinked, console.Usagef("%s: %w", path, err)
		}
	}
	return damaged, unlinked, nil
}

func (j *Job) expectCheckpoint(links *evidence.Links) error {
	if j.Checkpoint == nil {
		return nil
	}
	var checkpoint evidence.Checkpoint
	err := textfile.ReadJSON(*j.Checkpoint, &checkpoint)
	if err == nil {
		err = links.Expect(checkpoint)
	}
	if err != nil {
		return console.Usagef("--checkpoint: %w", err)
	}
	return nil
}

// countMissing names the files that have been taken out. Whoever picks files, or
// moves the oldest to an archive, is only told of the others.
func (j *Job) countMissing(links *evidence.Links, paths, unlinked []string) (missing int) {
	oldest := filepath.Base(slices.MinFunc(paths, func(a, b string) int { return strings.Compare(filepath.Base(a), filepath.Base(b)) }))
	picked, leftOut := slices.Equal(paths, j.Files), 0
	for _, name := range links.Absent(unlinked) {
		if picked || name < oldest {
			leftOut++
			continue
		}
		missing++
		fmt.Fprintf(os.Stderr, "%s is missing or emptied: a later file names it\n", console.Printable(name))
	}
	for _, name := range links.Unmet() {
		missing++
		fmt.Fprintf(os.Stderr, "%s is missing, or was cut or rewritten, since the checkpoint\n", console.Printable(name))
	}
	if leftOut > 0 {
		fmt.Fprintln(os.Stderr, "earlier files that these name, and that were not checked:", leftOut)
	}
	if len(unlinked) > 0 {
		fmt.Fprintln(os.Stderr, "files of format 1, in which a deleted exchange would not be noticed:", len(unlinked))
	}
	return missing
}

func (j *Job) saveCheckpoint(links *evidence.Links) error {
	if j.SaveCheckpoint == nil {
		return nil
	}
	return durable.Create(*j.SaveCheckpoint, 0o600, func(w io.Writer) error { return json.NewEncoder(w).Encode(links.Checkpoint()) })
}
