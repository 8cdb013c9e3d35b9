package config

import (
	"fmt"
	"strings"
)

// AdapterAdmin sets up the listener for an adapter's probes and metrics.
type AdapterAdmin struct {
	Listen string
	// Token, if there is one, is needed for the metrics.
	Token string
}

type adapterAdminEntry struct {
	Listen    string `yaml:"listen"`
	TokenFile string `yaml:"token_file"`
	TokenEnv  string `yaml:"token_env"`
}

func (d *document) adapterAdmin(entry *adapterAdminEntry) (admin AdapterAdmin) {
	if entry == nil {
		return admin
	}
	admin = AdapterAdmin{entry.Listen, d.optionalSecret("admin.token", "admin token", entry.TokenFile, entry.TokenEnv)}
	d.require(admin.Token == "" || len(admin.Token) >= minAdminToken, "admin", "the token needs at least %d characters", minAdminToken)
	if d.check("admin.listen", CheckAddress(entry.Listen)) {
		d.require(entry.TokenFile+entry.TokenEnv != "" || CheckLoopback(entry.Listen) == nil, "admin.listen", "needs admin.token_file or token_env, unless it is on loopback")
	}
	return admin
}

// CheckSuccessor fails if it would take a restart to go from a to next.
func (a *Adapter) CheckSuccessor(next *Adapter) error {
	var fixed []string
	if a.Listen != next.Listen {
		fixed = append(fixed, "listen")
	}
	if a.Admin.Listen != next.Admin.Listen {
		fixed = append(fixed, "admin.listen")
	}
	if a.Socket != "" && (len(a.Callers) == 0) != (len(next.Callers) == 0) { // which sets the socket's mode
		fixed = append(fixed, "whether a socket has callers")
	}
	if fixed != nil {
		return fmt.Errorf("it takes a restart to change %s", strings.Join(fixed, ", "))
	}
	return nil
}
