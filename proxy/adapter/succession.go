package adapter

import (
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/partner/bankkeys"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
)

// A lineage is what an Adapter shares with its successors.
type lineage struct {
	// latest has the keys and the certificate with which an open call asks again, since its own may have been retired.
	latest   atomic.Pointer[Adapter]
	bankKeys bankkeys.Keeper
	keys     *envelope.Keyring
	older    olderClients
}

func newLineage() *lineage {
	l := new(lineage)
	l.older.mirrors, _ = lru.New[toolName, mcp.Mirrors](maxMarkedTools) // which fails only for a size below 1
	l.keys = envelope.NewLiveKeyring(l.bankKeys.KeysFor)
	return l
}

// Successor returns the Adapter that takes new calls after a change of config. If it fails, nothing has changed.
//
// For the same app at the same gateway, it keeps the sessions of MCP clients. Calls that are open at a go on,
// under the new BankKeys, and resume with the new Signer, Decrypter and TLS. Close a once they have ended.
func (a *Adapter) Successor(config Config) (*Adapter, error) {
	if config.Gateway != a.config.Gateway || config.AppID != a.config.AppID {
		return New(config)
	}
	return newIn(a.lineage, config)
}

// callerName is what a caller is known by from one config to the next.
func (x *exchange) callerName() string {
	if x.caller == nil {
		return ""
	}
	return x.caller.Name
}
