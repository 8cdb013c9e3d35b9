package admit

import (
	"cmp"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// A folder has assets' texts by their paths, in which and in whose texts APP stands for the case's application.
type folder map[string]string

func skill(name, description, fields string) string {
	return fmt.Sprintf("---\nname: %s\ndescription: %s\nmetadata: {%s}\n---\nThe text for APP.\n", name, description, fields)
}

func fact(description, fields string) string {
	return fmt.Sprintf("---\ndescription: %s\nsource: a test\nreview_by: 2999-01-01\nmetadata: {%s}\n---\nThe fact.\n", description, fields)
}

func (t *trial) own(text string) string { return strings.ReplaceAll(text, "APP", t.app) }

var gateRule = regexp.MustCompile(`(contract|capability|conflict)/\w+`)

// registry runs a command, and returns "done" or the rule that refuses it.
func (t *trial) registry(args ...string) string {
	if _, err := t.Run(t.ctx, append([]string{"assets"}, args...)...); err != nil {
		return cmp.Or(gateRule.FindString(err.Error()), err.Error())
	}
	return "done"
}

func (t *trial) publish(files folder, flags ...string) string {
	dir, err := os.MkdirTemp(t.Dir, "assets-")
	for name, text := range files {
		path := filepath.Join(dir, t.own(name))
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(t.own(text)), 0o600))
	}
	t.ok(err)
	return t.registry(append([]string{"publish", dir, "--as", "author"}, flags...)...)
}

func (t *trial) deploy(files folder) {
	if verdict := t.publish(files, "--now"); verdict != "done" {
		t.ok(errors.New(verdict))
	}
}

func (t *trial) assetCall(name string, arguments map[string]string) call {
	for field, value := range arguments {
		if field != "session" { // whose random letters may spell APP
			arguments[field] = t.own(value)
		}
	}
	text, _ := json.Marshal(arguments) // it is plain data
	return tool("/assets", name, string(text))
}

var refusalCode = regexp.MustCompile(`"text":"([a-z_]+): `)

// verdict is "ok", or the code of the registry's refusal, or the gateway's.
func verdict(a *answer) string {
	if code := refusalCode.FindStringSubmatch(a.content); code != nil && a.has(`"isError":true`) {
		return code[1]
	} else if a.status == "200" {
		return "ok"
	}
	return a.String()
}

func (t *trial) openSession() string {
	return jsonscan.TextAt([]byte(t.ask(t.assetCall("open_session", map[string]string{})).content), "result", "structuredContent", "session")
}

func (t *trial) load(session, id string) *answer {
	return t.ask(t.assetCall("load_asset", map[string]string{"session": session, "id": id}))
}

// recipients returns the standing of each session that has an asset.
func (t *trial) recipients(id string) string {
	standings := []string{}
	for line := range strings.Lines(t.command("assets", "recipients", "--json", t.own(id))) {
		standings = append(standings, jsonscan.TextAt([]byte(line), "standing"))
	}
	return fmt.Sprint("recipients ", standings)
}

func (t *trial) isEmpty() string {
	return whether(t.command("assets", "list", "--json", t.own("apps/APP/")) == "", "nothing is stored")
}

// swapContent puts one asset's stored content in the place of another's, as someone with the database could.
func (t *trial) swapContent(victim, other string) {
	digest := func(id string) string {
		return jsonscan.TextAt([]byte(t.command("assets", "show", t.own(id))), "digest")
	}
	db, err := sql.Open("sqlite", "file:"+t.Path("services.db")+"?_pragma=busy_timeout(4000)")
	if t.ok(err) {
		_, err = db.ExecContext(t.ctx, `UPDATE asset_contents SET sealed = (SELECT sealed FROM asset_contents WHERE id = $1) WHERE id = $2`, digest(other), digest(victim))
		t.ok(errors.Join(err, db.Close()))
	}
}
