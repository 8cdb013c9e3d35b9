package partner

import (
	"log/slog"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/partner/evidence"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
)

// usableEvidence lets a config that has no word on evidence run from a folder that is read-only.
func usableEvidence(cfg *config.Adapter, log *slog.Logger) *adapter.Evidence {
	if cfg.EvidenceImplied {
		if err := evidence.TryFolder(cfg.Evidence.Dir); err != nil {
			log.Error("ALERT: no evidence is kept; set evidence.dir to a folder that can be written, or evidence.enabled to false", "alert", true, "error", err)
			return nil
		}
	}
	return (*adapter.Evidence)(cfg.Evidence)
}
