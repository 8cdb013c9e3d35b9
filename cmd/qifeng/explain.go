package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/partner/explain"
)

type explainCommand struct {
	Key       string   `required:"" placeholder:"FILE" help:"Your public signing key."`
	Authority []string `placeholder:"HOST" sep:"none" help:"A Host that you may have signed for."`
	Target    []string `placeholder:"PATH" sep:"none" help:"A path and query that you may have signed for."`
	Base      string   `placeholder:"FILE" help:"The base that your code built, to compare."`
	Request   string   `arg:"" help:"The request as it was sent: its first line, its headers, an empty line and its body."`
}

func (c *explainCommand) Run() error {
	report, err := c.explain()
	if err != nil {
		return exitError{exitUsage, err}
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

func (c *explainCommand) explain() (report explain.Report, _ error) {
	key, keyErr := keyfile.Public(c.Key)
	saved, err := os.ReadFile(c.Request)
	if err := errors.Join(keyErr, err); err != nil {
		return report, err
	}
	request, err := explain.ReadRequest(saved)
	if err != nil {
		return report, fmt.Errorf("%s is not a saved request: %w", c.Request, err)
	}
	hints := explain.Hints{Authorities: c.Authority, Targets: c.Target}
	if c.Base != "" {
		if hints.Base, err = os.ReadFile(c.Base); err != nil {
			return report, err
		}
	}
	return explain.Explain(request, key, hints), nil
}
