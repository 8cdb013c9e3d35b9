// Package register keeps the apps in a gateway's config: it adds, shows, rotates, renews and removes them.
package register

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/live/inventory"
)

// appsFolder, beside the config, holds the apps' public keys.
const appsFolder = "apps"

var apps = config.Path{"apps"}

// A change is one command's edit of a gateway.yaml, with the files that go with it.
type change struct {
	*config.Draft
	path    string
	gateway *config.Gateway // before the change, and perhaps incomplete
	lacking error           // what was wrong with it then
	undo    []func() error
	report  []string
}

// apply makes a change whole or not at all. The config is replaced last, in one step, and until then the other files mean nothing.
func apply(configPath string, edit func(*change) error) error {
	c := &change{path: configPath}
	unlock, err := c.lock()
	if err != nil {
		return err
	}
	defer unlock()
	return inventory.Edit(configPath, inventory.ReadConfig, func() error {
		err := c.run(edit)
		if err == nil {
			fmt.Println(strings.Join(c.report, "\n"))
			return nil
		}
		for _, undo := range slices.Backward(c.undo) {
			err = errors.Join(err, undo())
		}
		return fmt.Errorf("nothing was changed: %w", err)
	})
}

// lock keeps one of two runs from undoing the other.
func (c *change) lock() (unlock func(), _ error) {
	if _, err := os.Stat(c.path); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(c.resolve(appsFolder), 0o755); err != nil {
		return nil, err
	}
	lock := flock.New(c.resolve(appsFolder+"/.lock"), flock.SetPermissions(0o644))
	return func() { _ = lock.Unlock() }, lock.Lock()
}

func (c *change) run(edit func(*change) error) (err error) {
	if c.Draft, err = config.OpenDraft(c.path); err != nil {
		return err
	}
	if c.gateway, err = c.Gateway(); c.gateway == nil {
		return err
	}
	c.lacking = live.Vet(c.gateway, err)
	if err := edit(c); err != nil {
		return err
	}
	if err := c.vet(); err != nil {
		return err
	}
	return c.Save()
}

var lineNumber = regexp.MustCompile(`:\d+: `)

// vet lets a set-up go on lacking what it lacked, such as its HSM, as long as every app is in order.
func (c *change) vet() error {
	problems := live.Vet(c.Gateway())
	if problems == nil {
		return nil
	}
	known := strings.Split(lineNumber.ReplaceAllString(fmt.Sprint(c.lacking), ": "), "\n")
	blocking := slices.DeleteFunc(strings.Split(problems.Error(), "\n"), func(problem string) bool {
		problem = lineNumber.ReplaceAllString(problem, ": ")
		return slices.Contains(known, problem) && !strings.HasPrefix(problem, c.path+": apps")
	})
	if len(blocking) > 0 {
		return errors.New(strings.Join(blocking, "\n"))
	}
	c.say(`The config has other problems, which it had before. "qifeng check" names them.`)
	return nil
}

// say adds to what is printed once the change is made.
func (c *change) say(format string, args ...any) {
	c.report = append(c.report, fmt.Sprintf(format, args...))
}

func (c *change) resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(c.path), path)
}

func missing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// find returns the entry of a list that has a value under a key, or nil.
func (c *change) find(list config.Path, key, value string) config.Path {
	for _, item := range c.Items(list) {
		if c.Text(item.To(key)) == value {
			return item
		}
	}
	return nil
}

func (c *change) app(id string) (config.Path, error) {
	if app := c.find(apps, "id", id); app != nil {
		return app, nil
	}
	return nil, unknownApp(id)
}

func unknownApp(id string) error {
	return fmt.Errorf(`no app has the ID %s; "qifeng app list" shows those that there are`, id)
}

func (c *change) service(app config.Path, name string) (config.Path, error) {
	if service := c.find(app.To("services"), "name", name); service != nil {
		return service, nil
	}
	return nil, fmt.Errorf("the app has no service named %q", name)
}

// Remove takes an app out of the config. Its public keys stay, since what it signed cannot be verified without them.
func Remove(configPath, id string) error {
	return apply(configPath, func(c *change) error {
		app, err := c.app(id)
		if err == nil {
			c.Delete(app)
			c.say(`Removed %s, and kept its public keys for the audit log. It can call until you reload the gateway.`, id)
		}
		return err
	})
}
