package devsetup

import (
	"errors"
	"fmt"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
)

const (
	firstGrant = 90 * 24 * time.Hour
	toolsFile  = "tools.yaml"
)

// WriteProduction fills dir with a set-up that has no shortcuts. It makes no key
// that belongs in an HSM or with a partner, so it starts only once those are supplied.
func WriteProduction(dir string, options Options, authority string) error {
	if err := errors.Join(options.checkProduction(authority), checkVacant(dir)); err != nil {
		return err
	}
	options.TLS = options.TLS || !options.TLCP
	if err := fill(dir, "production", values{
		Options: options, AppID: PlaceholderID, Authorities: []string{authority}, GrantEnd: time.Now().Add(firstGrant).Format(time.DateOnly),
	}); err != nil {
		return err
	}
	return copyFiles(dir, "production/"+toolsFile)
}

func (o Options) checkProduction(authority string) error {
	if server, err := config.ParseServer("https://" + authority); err != nil || server.Host != authority {
		return fmt.Errorf("--authority: %q is not a host or host:port, such as agents.bank.example", authority)
	}
	if err := config.CheckAddress(o.Listen); err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	return o.checkUpstream()
}

func (o Options) checkUpstream() error {
	if server, err := config.ParseEndpoint(o.Upstream); err == nil && !config.Protected(server) {
		return errors.New("--upstream: must be https, unless it is on loopback")
	}
	return nil
}
