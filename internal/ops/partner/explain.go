package partner

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/internal/partner/explain"
)

// Refused is the flags of "qifeng explain".
type Refused struct {
	Key               string
	Authority, Target []string
	Base, Request     string
}

// Explain says what the gateway would make of the request.
func (r *Refused) Explain() error {
	report, err := r.explain()
	if err != nil {
		return console.Usage(err)
	}
	if report.Base != nil {
		fmt.Printf("The gateway expects a signature over this base:\n\n%s\nIts SM3, the request digest, is %s.\nIt is dated %s.\n\n",
			report.Base, report.Digest, report.Signed.UTC().Format(time.RFC3339))
	}
	for _, mistake := range report.Mistakes {
		fmt.Println("-", mistake)
	}
	if report.Mistakes != nil {
		return errors.New("the gateway would refuse this request")
	}
	fmt.Println("It is signed correctly. If it was refused, check your clock, that the nonce was new, and that the bank has this key and this Host.")
	return nil
}

func (r *Refused) explain() (report explain.Report, _ error) {
	key, keyErr := keyfile.Public(r.Key)
	saved, err := os.ReadFile(r.Request)
	if err := errors.Join(keyErr, err); err != nil {
		return report, err
	}
	request, err := explain.ReadRequest(saved)
	if err != nil {
		return report, fmt.Errorf("%s is not a saved request: %w", r.Request, err)
	}
	hints := explain.Hints{Authorities: r.Authority, Targets: r.Target}
	if r.Base != "" {
		if hints.Base, err = os.ReadFile(r.Base); err != nil {
			return report, err
		}
	}
	return explain.Explain(request, key, hints), nil
}
