package partner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/internal/protocol/asset"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
)

// A Pull is the flags of "qifeng assets pull".
type Pull struct {
	Config, Folder, Route                    string
	Phase, Application, Environment, Service string
	Header                                   []string
}

// Run writes the folder whole, or not at all.
func (p *Pull) Run(ctx context.Context, log *slog.Logger) error {
	if entries, _ := os.ReadDir(p.Folder); len(entries) > 0 { // if it cannot be read, it cannot be replaced either
		if _, err := checkPulled(p.Config, p.Folder); err != nil {
			return console.Usagef("%s is not just as it was pulled, so it is not replaced: %w", p.Folder, err)
		}
	}
	bundle := asset.Bundle{Format: 1}
	first := &Call{Config: p.Config, Target: p.Route, Header: p.Header}
	if err := first.exchange(ctx, log, func(*adapter.Config) {}, func(send sender) error { return p.gather(send, &bundle) }); err != nil {
		return err
	}
	files, err := lay(p.Config, bundle)
	if err != nil {
		return err
	}
	text, _ := json.Marshal(bundle) // it is plain data
	files[asset.BundleFile] = string(text)
	if err := replaceFolder(filepath.Clean(p.Folder), files); err != nil {
		return err
	}
	fmt.Printf("wrote %d assets to %s; send this with the host's calls:\nQifeng-Session: %s\n", len(bundle.Assets), p.Folder, bundle.Session)
	return nil
}

func (p *Pull) gather(send sender, bundle *asset.Bundle) error {
	var opened struct {
		Session, Application string
		Given                []asset.Version
	}
	if err := p.use(send, "open_session", map[string]any{"phase": p.Phase, "application": p.Application, "environment": p.Environment, "service": p.Service}, &opened); err != nil {
		return err
	}
	var found []asset.Version
	for after := ""; ; {
		var page struct {
			Assets []asset.Version
			Next   string
		}
		if err := p.use(send, "find_assets", map[string]any{"session": opened.Session, "after": after}, &page); err != nil {
			return err
		} else if found, after = append(found, page.Assets...), page.Next; after == "" {
			break
		}
	}
	// If two have one name, the platform's keeps it, and after that the application's own.
	rank := func(v asset.Version) int {
		return slices.IndexFunc([]string{"platform/", "apps/" + opened.Application + "/", ""}, func(prefix string) bool { return strings.HasPrefix(v.ID, prefix) })
	}
	slices.SortStableFunc(found, func(a, b asset.Version) int { return cmp.Compare(rank(a), rank(b)) })
	bundle.Session, bundle.Assets = opened.Session, make([]asset.Copy, len(opened.Given)+len(found))
	for i, v := range append(opened.Given, found...) {
		if err := p.use(send, "load_asset", map[string]any{"session": opened.Session, "id": v.ID, "sealed": true}, &bundle.Assets[i]); err != nil {
			return err
		}
	}
	return nil
}

func (p *Pull) use(send sender, tool string, arguments map[string]any, into any) error {
	params, _ := json.Marshal(map[string]any{"name": tool, "arguments": arguments}) // it is plain data
	return send(&Call{Target: p.Route, Header: p.Header, MCP: "tools/call", Data: new(string(params))}, func(response *http.Response) error {
		var answer struct {
			Result struct{ StructuredContent json.RawMessage }
		}
		body, err := io.ReadAll(response.Body)
		if err != nil || json.Unmarshal(body, &answer) != nil || answer.Result.StructuredContent == nil {
			return cmp.Or(err, fmt.Errorf("%s is refused: %.500s", tool, console.Printable(string(body))))
		}
		return json.Unmarshal(answer.Result.StructuredContent, into)
	})
}

func lay(keysFile string, bundle asset.Bundle) (asset.Files, error) {
	keys, err := config.LoadBankKeys(keysFile)
	if err != nil {
		return nil, err
	}
	return bundle.Lay(envelope.NewKeyring(keys...))
}

func replaceFolder(folder string, files asset.Files) error {
	draft, err := os.MkdirTemp(filepath.Dir(folder), ".pulling-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(draft) }() // which then has the old one
	for name, text := range files {
		path := filepath.Join(draft, "new", name)
		if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			return err
		}
	}
	if info, err := os.Lstat(folder); err == nil && !info.IsDir() {
		return fmt.Errorf("%s is no folder", folder)
	} else if err := os.Rename(folder, filepath.Join(draft, "old")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Rename(filepath.Join(draft, "new"), folder)
}

// VerifyPulled prints what a folder has, if that is just what the bank has sealed.
func VerifyPulled(keysFile, folder string) error {
	bundle, err := checkPulled(keysFile, folder)
	if err != nil {
		return err
	}
	for _, c := range bundle.Assets {
		fmt.Println(c.Version, c.Digest)
	}
	fmt.Printf("authentic: %d assets; whether any has been revoked since cannot be told offline\n", len(bundle.Assets))
	return nil
}

func checkPulled(keysFile, folder string) (bundle asset.Bundle, _ error) {
	text, err := os.ReadFile(filepath.Join(folder, asset.BundleFile))
	if err == nil {
		err = json.Unmarshal(text, &bundle)
	}
	if err != nil {
		return bundle, err
	}
	want, err := lay(keysFile, bundle)
	if err != nil {
		return bundle, err
	}
	err = fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || name == asset.BundleFile || entry.Name() == ".DS_Store" && entry.Type().IsRegular() {
			return err
		}
		sealed, known := want[name]
		if delete(want, name); !known || !entry.Type().IsRegular() {
			return fmt.Errorf("%q is no file that the bank has sealed", name)
		} else if text, err := os.ReadFile(filepath.Join(folder, name)); err != nil || string(text) != sealed {
			return cmp.Or(err, fmt.Errorf("%q has been changed, if only in its line ends", name))
		}
		return nil
	})
	for name := range want {
		err = cmp.Or(err, fmt.Errorf("%q is missing", name))
	}
	return bundle, err
}
