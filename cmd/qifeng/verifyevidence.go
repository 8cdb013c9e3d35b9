package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/qifeng-gateway/qifeng/envelope"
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

func (c *verifyCommand) checkEvidence(v *envelope.Verifier, asked *questions, paths []string, open opener) error {
	partnerKeys, err := publicKeys("--partner-key", c.PartnerKey)
	if err != nil {
		return exitError{exitUsage, err}
	}
	checker := &evidence.Checker{Verifier: *v, PartnerKeys: partnerKeys, Restore: c.Restore, Content: io.Discard}
	switch {
	case v.RequestDigest != nil && (c.Checkpoint != nil || c.SaveCheckpoint != nil):
		return usage("a checkpoint is about all exchanges; leave out --request-digest")
	case v.RequestDigest != nil:
		checker.Content = asked.content()
		return c.checkOne(checker, asked, paths, open)
	case v.Witness != nil || len(c.Restore) > 0:
		return usage("these flags are about one exchange; pick it with --request-digest")
	}
	return c.checkAll(checker, paths, open)
}

func (c *verifyCommand) checkOne(checker *evidence.Checker, asked *questions, paths []string, open opener) error {
	var found *evidence.Result
	copies := 0
	checker.Report = func(r *evidence.Result) { found, copies = r, copies+1 }
	damaged, _, err := readEvidence(checker, paths, open)
	switch {
	case err != nil:
		return err
	case copies == 0:
		return fmt.Errorf("rejected: %w: the evidence has no such request", envelope.ErrWrongRequest)
	case copies > 1:
		return fmt.Errorf("rejected: the evidence has this request %d times", copies)
	case damaged > 0:
		fmt.Fprintln(os.Stderr, "the verdict is on this exchange alone, whatever else is damaged")
	}
	return c.conclude(found, asked)
}

// checkAll prints a line for each exchange, and exits as the worst of them would.
func (c *verifyCommand) checkAll(checker *evidence.Checker, paths []string, open opener) error {
	counts, total, out := map[standing]int{}, 0, bufio.NewWriter(os.Stdout)
	checker.Report = func(r *evidence.Result) {
		counts[standingOf(r)]++
		total++
		_, _ = fmt.Fprintln(out, r.Request.Digest, standingOf(r), printable(reason(r)+details(r))) // Flush reports it
	}
	if err := c.expectCheckpoint(&checker.Links); err != nil {
		return err
	}
	damaged, unlinked, err := readEvidence(checker, paths, open)
	if err = errors.Join(err, out.Flush()); err != nil {
		return err
	}
	missing := c.countMissing(&checker.Links, paths, unlinked)
	summary := fmt.Errorf("%d exchanges: %d complete, %d ended early, %d cut, %d rejected; %d of %d files damaged",
		total, counts[complete], counts[ended], counts[cut], counts[rejected], damaged, len(paths))
	if missing > 0 {
		return fmt.Errorf("%w; %d missing", summary, missing)
	} else if total == 0 || damaged > 0 || counts[rejected] > 0 {
		return summary
	} else if err := c.saveCheckpoint(&checker.Links); err != nil {
		return exitError{exitUsage, err}
	}
	switch {
	case counts[cut] > 0 && !c.AllowCut:
		return summary
	case counts[complete] < total:
		return exitError{exitIncomplete, summary}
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
			return damaged, unlinked, usage("%s: %w", path, err)
		}
	}
	return damaged, unlinked, nil
}
