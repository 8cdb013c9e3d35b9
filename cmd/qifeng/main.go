// Command qifeng is the gateway, the partner's adapter, and their tools.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/internal/ops/version"
)

type commandLine struct {
	Demo    demoCommand    `cmd:"" help:"Run the whole story on loopback, in a temporary folder."`
	Init    initCommand    `cmd:"" help:"Write a set-up: for development, for a rehearsal of production, or the start of one for production."`
	Serve   serveCommand   `cmd:"" help:"Run the bank's gateway."`
	Adapter adapterCommand `cmd:"" help:"Run the partner's local endpoint."`
	Check   checkCommand   `cmd:"" help:"Check a config, and try all that it depends on, also beside a running gateway. Exits 1 if anything fails."`
	Key     keyCommand     `cmd:"" help:"Make, inspect or convert SM2 keys, or make an API key."`
	App     appCommand     `cmd:"" help:"Register partners, and keep their keys and grants."`
	Partner partnerCommand `cmd:"" help:"Ask a bank to register you, and set up your adapter from its reply."`
	Call    callCommand    `cmd:"" help:"Send one signed request, and print the verified answer. Exits 0 on success, 3 if the bank ended a stream early, and otherwise 1."`
	Explain explainCommand `cmd:"" help:"Say why a saved request's signature is refused. It runs offline."`
	Verify  verifyCommand  `cmd:"" help:"Check a saved stream, evidence, an exported exchange or a formal artifact. Exits 0 if authentic and complete, 3 if authentic but ended early, 1 if rejected, 2 on wrong usage."`
	Revoke  revokeCommand  `cmd:"" help:"Stop an app, key, subject, token or tool on every gateway, open streams included."`
	Ledger  ledgerCommand  `cmd:"" help:"Inspect, back up, restore or purge the ledger, also beside a running gateway."`
	Audit   auditCommand   `cmd:"" help:"Verify, search or export the audit log, also beside a running gateway."`
	Policy  policyCommand  `cmd:"" help:"Try a policy."`
	Tools   toolsCommand   `cmd:"" help:"Pin the definitions of MCP tools, or compare them with their pins."`
	Card    cardCommand    `cmd:"" help:"Pin the cards of A2A agents, or compare them with their pins."`
	Admit   admitCommand   `cmd:"" help:"Run the failure cases against a deployment of its own on loopback, and write the reports for an admission review."`
	Vectors vectorsCommand `cmd:"" help:"Check this build, or anyone's implementation, against the frozen vectors."`
	HSM     hsmCommand     `cmd:"" help:"Explore a device, or run a simulated one."`
	Bench   benchCommand   `cmd:"" help:"Measure."`

	Evidence evidenceCommand `cmd:"" help:"Hand a partner's evidence to an arbiter."`
	Artifact artifactCommand `cmd:"" help:"Fetch a task's formal artifact."`
	Assets   assetsCommand   `cmd:"" help:"Check, publish, revoke or pull the skills, procedures and knowledge that agents load."`

	serviceCommands

	Version    versionCommand    `cmd:"" help:"Print the version, and whether this build has the HSM drivers."`
	Completion completionCommand `cmd:"" help:"Print a script for shell completion."`
	Candidates candidatesCommand `cmd:"" hidden:"" help:"Complete a word, for that script."`
}

type versionCommand struct{}

func (versionCommand) Run() error {
	version.Print()
	return nil
}

// exitRefusedPIN tells a supervisor not to start again, which would use up the token's tries.
const exitRefusedPIN = 78

func main() { os.Exit(run(os.Args[1:])) }

func newParser(ctx context.Context) *kong.Kong {
	return kong.Must(new(commandLine),
		kong.Name("qifeng"),
		kong.Description("Qifeng seals a bank's A2A, MCP and HTTP answers, so that partners can prove every event."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
		kong.PostBuild(addExamples),
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Bind(slog.New(slog.NewTextHandler(os.Stderr, nil))))
}

func run(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal kills

	switch {
	case len(args) == 0:
		args = []string{"--help"}
	case args[0] == "help":
		args = append(args[1:], "--help")
	case args[0] == "--version":
		args[0] = "version"
	}
	parser := newParser(ctx)
	command, err := parser.Parse(args)
	if err != nil {
		meant, _ := commandOf(parser.Model.Node, args)
		err = console.Usagef("%w\nRun \"%s --help\" for usage", err, meant.FullPath())
	} else if err = command.Run(); err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, "qifeng:", err)
	if exit, ok := errors.AsType[console.ExitError](err); ok {
		return exit.Code
	} else if errors.Is(err, hsmpool.ErrPIN) && slices.Contains([]string{"serve", "adapter"}, args[0]) {
		return exitRefusedPIN
	}
	return 1
}
