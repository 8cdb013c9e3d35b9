package settings

// Hints are what a catalogue says of a tool so that a search finds it. No caller is shown them.
type Hints struct {
	Domain   string   `yaml:"domain"`
	Aliases  []string `yaml:"aliases"`
	Examples []string `yaml:"examples"`
}
