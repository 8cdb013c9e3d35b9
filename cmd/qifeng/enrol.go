package main

import (
	"log/slog"

	"github.com/qifeng-gateway/qifeng/internal/ops/partner"
)

type partnerCommand struct {
	Init   partnerInitCommand   `cmd:"" help:"Make a partner's keys, its certificate request, and the one file to send to the bank."`
	Accept partnerAcceptCommand `cmd:"" help:"Take the bank's reply, and write adapter.yaml, or switch it to the new keys."`
	Rotate partnerRotateCommand `cmd:"" help:"Make the next keys, and the file that asks the bank for them."`
}

type newKeyFlags struct {
	Dir          string `arg:"" help:"The partner's folder. Nothing in it is overwritten."`
	Keys         string `placeholder:"FILE" help:"Use the signing_key or decryption_key in this YAML file, such as keys in an HSM, and make only the other."`
	PasswordFile string `placeholder:"FILE" help:"Encrypt the new SM2 keys under this file's one line."`
}

type partnerInitCommand struct {
	newKeyFlags
	App appID `required:"" placeholder:"ID" help:"The app ID that you agreed with the bank."`
}

func (c *partnerInitCommand) Run(log *slog.Logger) error {
	return (*partner.NewKeys)(&c.newKeyFlags).Init(string(c.App), log)
}

type partnerRotateCommand struct{ newKeyFlags }

func (c *partnerRotateCommand) Run(log *slog.Logger) error {
	return (*partner.NewKeys)(&c.newKeyFlags).Rotate(log)
}

type partnerAcceptCommand struct {
	Dir    string  `arg:"" help:"The partner's folder."`
	Reply  string  `arg:"" help:"The file that the bank sent."`
	Listen string  `default:"127.0.0.1:8444" placeholder:"ADDR" help:"The address of a new adapter (${default})."`
	Expect *string `placeholder:"FINGERPRINT" help:"Require the fingerprint that the bank read to you."`
}

func (c *partnerAcceptCommand) Run() error { return (*partner.Acceptance)(c).Run() }
