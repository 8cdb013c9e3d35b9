package status

import (
	"cmp"
	"net/http"
	"runtime/pprof"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/retry"
)

const longestProfile = 2 * time.Minute

// serveProfile stands in for net/http/pprof, whose import would open the default
// mux of any program that embeds the gateway. It gives only the binary form:
// the text of a goroutine's stack has the values of its arguments.
func serveProfile(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/octet-stream")
	if name := r.PathValue("name"); name == "profile" {
		profileCPU(w, r)
	} else if profile := pprof.Lookup(name); profile != nil {
		_ = profile.WriteTo(w, 0)
	} else {
		http.Error(w, "no such profile: try profile, heap, allocs or goroutine", http.StatusNotFound)
	}
}

func profileCPU(w http.ResponseWriter, r *http.Request) {
	length, err := time.ParseDuration(cmp.Or(r.FormValue("seconds"), "30") + "s")
	if err != nil || length <= 0 || length > longestProfile {
		http.Error(w, "seconds must be above 0, and at most 120", http.StatusBadRequest)
		return
	}
	if err := pprof.StartCPUProfile(w); err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
		return
	}
	defer pprof.StopCPUProfile()
	retry.Sleep(r.Context(), length)
}
