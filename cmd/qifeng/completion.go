package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"One of ${enum}."`
}

// Each script asks the binary, so it never goes out of date. With no candidate, it offers files.
var completionScripts = map[string]string{
	"bash": `_qifeng() {
  local IFS=$'\n'
  COMPREPLY=($(qifeng candidates -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null))
}
complete -o default -F _qifeng qifeng
`,
	"zsh": `#compdef qifeng
_qifeng() {
  local -a found
  found=(${(f)"$(qifeng candidates -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _qifeng ]]; then _qifeng; else compdef _qifeng qifeng; fi
`,
	"fish": `function __qifeng
  set -l word (commandline -ct)
  set -l found (qifeng candidates -- (commandline -opc)[2..] "$word" 2>/dev/null)
  if set -q found[1]; printf '%s\n' $found; else; __fish_complete_path "$word"; end
end
complete -c qifeng -f -a '(__qifeng)'
`,
}

func (c *completionCommand) Run() error {
	_, err := fmt.Print(completionScripts[c.Shell])
	return err
}

type candidatesCommand struct {
	Words []string `arg:"" help:"Those after qifeng, up to the one being typed."`
}

func (c *candidatesCommand) Run(parsed *kong.Context) error {
	before, typed := c.Words[:len(c.Words)-1], c.Words[len(c.Words)-1]
	var lines strings.Builder
	for _, candidate := range candidates(parsed.Model.Node, before, strings.HasPrefix(typed, "-")) {
		if candidate != "" && strings.HasPrefix(candidate, typed) {
			lines.WriteString(candidate + "\n")
		}
	}
	_, err := fmt.Print(lines.String())
	return err
}

// commandOf follows words down the tree of commands, and returns those that are left.
func commandOf(node *kong.Node, words []string) (*kong.Node, []string) {
	for _, child := range node.Children {
		if len(words) > 0 && child.Name == words[0] {
			return commandOf(child, words[1:])
		}
	}
	return node, words
}

func candidates(root *kong.Node, before []string, wantsFlag bool) (found []string) {
	command, rest := commandOf(root, before)
	for _, flag := range slices.Concat(command.AllFlags(true)...) {
		if len(rest) > 0 && !flag.IsBool() && slices.Contains([]string{"--" + flag.Name, "-" + string(flag.Short)}, rest[len(rest)-1]) {
			return flag.EnumSlice()
		} else if wantsFlag {
			found = append(found, "--"+flag.Name)
		}
	}
	for _, child := range command.Children {
		if !child.Hidden {
			found = append(found, child.Name)
		}
	}
	if len(rest) < len(command.Positional) {
		found = append(found, command.Positional[len(rest)].EnumSlice()...)
	}
	return found
}
