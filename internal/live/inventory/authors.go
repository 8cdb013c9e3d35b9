package inventory

import (
	"fmt"
	"os"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
)

const authorsFormat = 1

// An authorsFile lies beside the file that it is about, and so travels with it.
// The commands that edit these files need neither the ledger nor the audit folder.
type authorsFile struct {
	Format  int               `json:"qifeng_authors"`
	Authors map[string]author `json:"authors"`
}

// An author gave something this value.
type author struct {
	Value string    `json:"value"`
	By    string    `json:"by"`
	At    time.Time `json:"at"`
}

// readAuthors finds none in a file that it cannot read. The changes are recorded all the same.
func readAuthors(path string) map[string]author {
	var file authorsFile
	if textfile.ReadJSON(path+".authors", &file) != nil || file.Format != authorsFormat || file.Authors == nil {
		return map[string]author{}
	}
	return file.Authors
}

// Edit notes the operator as the author of all that write changes in a file.
func Edit(path string, read Reader, write func() error) error {
	before, _ := read(path) // it may not exist yet
	if err := write(); err != nil {
		return err
	}
	after, err := read(path)
	if err == nil {
		authors, by, now := readAuthors(path), audit.Operator(), time.Now().UTC().Truncate(time.Millisecond)
		for _, item := range before.changesTo(after) {
			authors[item.Name] = author{item.After, by, now}
		}
		err = textfile.ReplaceJSON(path+".authors", authorsFile{authorsFormat, authors})
	}
	if err != nil {
		return fmt.Errorf("%s is changed, but the audit log will name its owner and not you: %w", path, err)
	}
	return nil
}

// attribute makes changes of a file's items: one for each kind that classify gives, and each author.
func attribute(path string, items []audit.Item, classify func(audit.Item) audit.Change) (changes []audit.Change) {
	type group struct {
		action     audit.Action
		target, by string
		at         time.Time
	}
	authors, owner, places := readAuthors(path), ownerOf(path), map[group]int{}
	for _, item := range items {
		who, known := authors[item.Name]
		if !known || who.Value != item.After {
			who = owner
		}
		change := classify(item)
		change.By, change.At = who.By, who.At
		g := group{change.Action, change.Target, change.By, change.At}
		if _, begun := places[g]; !begun {
			places[g], changes = len(changes), append(changes, change)
		}
		changes[places[g]].Items = append(changes[places[g]].Items, item)
	}
	return changes
}

// ownerOf is all that a file says of who edited it by hand.
func ownerOf(path string) author {
	info, err := os.Stat(path)
	if err != nil {
		return author{}
	}
	return author{By: "owner:" + ownerName(info), At: info.ModTime().UTC().Truncate(time.Millisecond)}
}
