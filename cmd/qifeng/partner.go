package main

import (
	"context"
	"log/slog"

	"github.com/qifeng-gateway/qifeng/internal/ops/partner"
	"github.com/qifeng-gateway/qifeng/internal/ops/verify"
)

type adapterCommand struct {
	Config string `short:"c" required:"" placeholder:"FILE" help:"The adapter.yaml."`

	Log logFlags `embed:"" prefix:"log-"`
}

func (c *adapterCommand) Run(ctx context.Context) error {
	reloads, stop := hangups()
	defer stop()
	return partner.ServeAdapter(ctx, c.Config, reloads, c.Log.logger())
}

type callCommand struct {
	Config  string   `short:"c" required:"" placeholder:"FILE" help:"The adapter.yaml, for the keys and the gateway. No adapter need be running."`
	Target  string   `arg:"" help:"The path and query, such as /http/rates."`
	Request string   `short:"X" placeholder:"METHOD" help:"The method: GET, or with a body, POST."`
	Header  []string `short:"H" sep:"none" placeholder:"'NAME: VALUE'" help:"A header to sign and send."`
	Data    *string  `short:"d" placeholder:"TEXT" help:"The body, or @FILE, or @- for standard input. Its type is JSON unless you give another."`
	MCP     string   `placeholder:"METHOD" help:"Make an MCP request of this method, with --data as its params."`
	Include bool     `short:"i" help:"Print the status and the sealed headers first."`
	DryRun  bool     `help:"Print the signed request, and do not send it."`
}

func (c *callCommand) Run(ctx context.Context, log *slog.Logger) error {
	return (*partner.Call)(c).Send(ctx, log)
}

type explainCommand struct {
	Key       string   `required:"" placeholder:"FILE" help:"Your public signing key."`
	Authority []string `placeholder:"HOST" sep:"none" help:"A Host that you may have signed for."`
	Target    []string `placeholder:"PATH" sep:"none" help:"A path and query that you may have signed for."`
	Base      string   `placeholder:"FILE" help:"The base that your code built, to compare."`
	Request   string   `arg:"" help:"The request as it was sent: its first line, its headers, an empty line and its body."`
}

func (c *explainCommand) Run() error { return (*partner.Refused)(c).Explain() }

type verifyCommand struct {
	Key           []string `required:"" xor:"trust" sep:"none" placeholder:"PUB.pem" help:"The bank's public key. Repeat it for a stream that spans a rotation."`
	Keys          *string  `required:"" xor:"trust" placeholder:"FILE.yaml" help:"In place of --key: an adapter.yaml, for its bank_keys and those it has followed, or a file with only bank_keys."`
	DecryptKey    []string `xor:"secret" sep:"none" placeholder:"KEY.pem" help:"The partner's encryption key, or an adapter.yaml that names it. Repeat it for past keys. Without it, encrypted events are checked but not printed."`
	RequestDigest *string  `placeholder:"HEX" help:"Require that the stream answers this request. In evidence, pick that exchange. The start of a digest is enough."`

	ContentKey  *string `xor:"secret" group:"About one answer" placeholder:"FILE" help:"Require that this disclosed content key, in hex, is the answer's, and decrypt with it."`
	Payload     *string `group:"About one answer" placeholder:"FILE" help:"Require that this is what the agent received: the body, the data of an event, or the whole stream."`
	Request     *string `group:"About one answer" placeholder:"FILE" help:"Require that this is the body that the agent sent."`
	Explain     bool    `xor:"output" group:"About one answer" help:"Print the chain, and each seal's path, statement and DER signature, in place of the events."`
	DiscloseKey bool    `xor:"output" group:"About one answer" help:"Print the content key in place of the events. Needs --decrypt-key."`

	Restore        []string `group:"For evidence" sep:"none" placeholder:"NAME:VALUE" help:"Put back a line that was omitted from the request, such as '@query:?id=7'."`
	PartnerKey     []string `group:"For evidence" sep:"none" placeholder:"PUB.pem" help:"Require that one such key signed each request."`
	AllowCut       bool     `group:"For evidence" help:"Exit 3, not 1, for an exchange that fails no check but lacks its start, answer or end."`
	Checkpoint     *string  `group:"For evidence" placeholder:"FILE" help:"Require all that the evidence had when this checkpoint was saved."`
	SaveCheckpoint *string  `group:"For evidence" placeholder:"FILE" help:"Write how far each file has come to a new file, to be kept elsewhere."`

	Seal *string `group:"For a formal artifact" placeholder:"FILE.seal" help:"Require that the file is the content of the artifact with this seal."`

	Files []string `arg:"" name:"file" help:"A stream as it came from the gateway, files or folders of evidence, an exported exchange, an artifact's content, or - for standard input."`
}

func (c *verifyCommand) Run() error { return (*verify.Job)(c).Run() }

type evidenceCommand struct {
	Export evidenceExportCommand `cmd:"" help:"Write one exchange as one file: a report in Chinese and English, which qifeng verify checks."`
}

type evidenceExportCommand struct {
	Key           []string `required:"" xor:"trust" sep:"none" placeholder:"PUB.pem" help:"The bank's public key. Repeat it for a stream that spans a rotation."`
	Keys          *string  `required:"" xor:"trust" placeholder:"FILE.yaml" help:"In place of --key: an adapter.yaml, for its bank_keys and those it has followed, or a file with only bank_keys."`
	RequestDigest string   `required:"" placeholder:"HEX" help:"The exchange's request digest, or the start of it."`
	Out           string   `short:"o" required:"" placeholder:"FILE.html" help:"The file to write, which must not exist."`

	Request    *string  `placeholder:"FILE" help:"The body that the agent sent, to be proved and shown."`
	Payload    *string  `placeholder:"FILE" help:"What the agent received, to be proved and shown."`
	Restore    []string `sep:"none" placeholder:"NAME:VALUE" help:"Put back a line that was omitted from the request, such as '@query:?id=7'."`
	DecryptKey []string `xor:"secret" sep:"none" placeholder:"KEY.pem" help:"The partner's encryption key, or an adapter.yaml that names it. Repeat it for past keys. The file gets only this answer's content key."`
	ContentKey *string  `xor:"secret" placeholder:"FILE" help:"In place of --decrypt-key: the answer's content key, in hex."`

	Files []string `arg:"" name:"file" help:"Files or folders of evidence."`
}

func (c *evidenceExportCommand) Run() error {
	job := verify.Job{
		Key: c.Key, Keys: c.Keys, RequestDigest: &c.RequestDigest, Files: c.Files,
		Request: c.Request, Payload: c.Payload, Restore: c.Restore, DecryptKey: c.DecryptKey, ContentKey: c.ContentKey,
	}
	return job.Export(c.Out)
}

type artifactCommand struct {
	Fetch artifactFetchCommand `cmd:"" help:"Fetch a formal artifact by its reference, and check it against its seal."`
}

type artifactFetchCommand struct {
	Config    string   `short:"c" required:"" placeholder:"FILE" help:"The adapter.yaml of the task's caller, or of a terminal."`
	Reference string   `arg:"" help:"The path that the task's artifact has as its reference."`
	Purpose   string   `required:"" help:"The purpose that came with the reference."`
	Output    string   `short:"o" required:"" placeholder:"FILE" help:"A new file, for its owner alone. The seal goes to FILE.seal."`
	Header    []string `short:"H" sep:"none" placeholder:"'NAME: VALUE'" help:"Add a header, such as the Authorization of the user whose task it was."`
}

func (c *artifactFetchCommand) Run(ctx context.Context, log *slog.Logger) error {
	return (*partner.Fetch)(c).Run(ctx, log)
}
