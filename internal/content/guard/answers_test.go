package guard_test

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/text/width"

	"github.com/qifeng-gateway/qifeng/internal/content/guard"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/test/masks"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// The files hold one model-written bank answer on each line. Each number in it is a slot such as ~mob,
// whose name is its label, and which is filled with a made-up value of that kind.
var slot = regexp.MustCompile(`~(id15|[a-z]+)(\d*)`)

const fillings = 40

func (w writer) card(prefix string, length int) string {
	body := prefix + w.digits(length-1-len(prefix))
	return body + masks.LuhnDigit(body)
}

func (w writer) day() string { return fmt.Sprintf("%02d%02d", 1+w.IntN(12), 1+w.IntN(28)) }

func (w writer) county() string {
	return w.pick("110105", "120101", "130102", "210203", "310115", "320583", "330106", "370202", "410105", "429004", "440305", "500103", "513401", "610113", "650102")
}

func (w writer) amount(digits int) string { return strconv.Itoa(1+w.IntN(9)) + w.digits(digits-1) }

// grouped puts a separator after groups of those sizes, the last of which repeats.
func grouped(digits, separator string, sizes ...int) string {
	if len(digits) <= sizes[0] {
		return digits
	}
	return digits[:sizes[0]] + separator + grouped(digits[sizes[0]:], separator, sizes[min(1, len(sizes)-1):]...)
}

// secret returns "" for a slot that is to stay as it is.
func (w writer) secret(kind string) string {
	switch kind {
	case "up":
		return w.card(w.pick("622202", "621700", "622848", "621483", "625965", "623058", "628288"), 16+3*w.IntN(2))
	case "visa":
		if w.IntN(5) == 0 {
			return w.card(w.pick("34", "37"), 15)
		}
		return w.card(w.pick("4", "4", "51", "52", "55", "2223", "3568", "6011"), 16)
	case "old":
		return w.card(w.pick("955880", "95599", "601382", "436742", "456351"), 19)
	case "id":
		body := w.county() + strconv.Itoa(1940+w.IntN(80)) + w.day() + w.digits(3)
		return body + masks.IDDigit(body)
	case "id15":
		return w.county() + strconv.Itoa(30+w.IntN(55)) + w.day() + w.digits(3)
	case "mob":
		return w.pick("130", "135", "138", "139", "147", "150", "159", "166", "177", "186", "189", "191", "199") + w.digits(8)
	case "ups", "visas":
		return grouped(w.secret(kind[:len(kind)-1]), " ", 4)
	case "upd":
		return grouped(w.secret("up"), "-", 4)
	case "ids":
		return grouped(w.secret("id"), " ", 6, 8)
	case "mobs", "mobd", "mobp":
		return grouped(w.secret("mob"), map[string]string{"mobs": " ", "mobd": "-", "mobp": "."}[kind], 3, 4)
	case "mobw":
		return width.Widen.String(w.secret("mob"))
	case "mobz":
		return strings.Map(func(r rune) rune { return []rune("零幺二三四五六七八九")[r-'0'] }, w.secret("mob"))
	}
	return ""
}

func (w writer) harmless(kind string, length int) string {
	hex := func() string { return fmt.Sprintf("%016x%016x", w.Uint64(), w.Uint64()) }
	switch kind {
	case "big": // from 1 to 100 billion
		digits := w.amount(10 + w.IntN(2))
		if w.IntN(3) == 0 { // more often than chance would have it, as long as a mobile number and starting like one
			digits = "1" + strconv.Itoa(3+w.IntN(7)) + w.digits(9)
		}
		return w.pick(digits, digits[:len(digits)-7]+"0000000")
	case "int":
		return w.amount(3 + w.IntN(7))
	case "fen":
		return w.amount(12 + w.IntN(3))
	case "amt":
		return w.amount(1+w.IntN(7)) + "." + w.digits(2)
	case "amtc":
		return grouped(w.amount(5+3*w.IntN(3)), ",", 2, 3) + "." + w.digits(2)
	case "r":
		return w.amount(length)
	case "d":
		return "2026" + w.day() + w.digits(length-8)
	case "mer":
		return w.pick("898", "102", "104", "105", "301", "308") + w.county()[:4] + w.pick("5411", "5812", "7011") + w.digits(4)
	case "snow":
		return "1" + w.digits(18)
	case "ms":
		return "179" + w.digits(10)
	case "uuid":
		return grouped(hex(), "-", 8, 4, 4, 4, 12)
	case "sha":
		return hex() + hex()
	}
	panic("no slot is called " + kind)
}

type filled struct {
	kind, value string
	secret      bool
}

func (w writer) fill(template string) (answer string, values []filled) {
	if template[0] != '{' {
		template = strings.NewReplacer(`\n`, "\n", `\t`, "\t").Replace(template)
	}
	return slot.ReplaceAllStringFunc(template, func(name string) string {
		parts := slot.FindStringSubmatch(name)
		f := filled{name, w.secret(parts[1]), true}
		if f.value == "" {
			length, _ := strconv.Atoi(parts[2])
			f.value, f.secret = w.harmless(parts[1], length), false
		}
		values = append(values, f)
		return f.value
	}), values
}

// The ways in which an answer travels. Each returns the text that the receiver sees.
var carriers = map[string]func(w writer, answer string) string{
	"body": func(_ writer, answer string) string { return whole(masking, guard.Plain, answer) },
	"tool result": func(w writer, answer string) string {
		got := whole(masking, guard.MCP, `{"id":1,"result":{"content":[{"type":"text","text":"`+w.escape(answer)+`"}]}}`)
		for content := range jsonscan.Elements(jsonscan.Get([]byte(got), "result", "content")) {
			got = string(jsonscan.Text(jsonscan.Get(content, "text")))
		}
		return got
	},
	"chunks of 1 to 6 characters": func(w writer, answer string) (seen string) {
		s := recording()
		for rest := []rune(answer); len(rest) > 0; {
			size := min(len(rest), 1+w.IntN(6))
			s.events, rest = append(s.events, chunk(w.escape(string(rest[:size])))), rest[size:]
		}
		s.events = append(s.events, done)
		for _, event := range s.play(masking, guard.A2A) {
			for part := range jsonscan.Elements(jsonscan.Get([]byte(event), "artifactUpdate", "artifact", "parts")) {
				seen += string(jsonscan.Text(jsonscan.Get(part, "text")))
			}
		}
		return seen
	},
}

type score struct{ secrets, found, harmless, changed int }

func (s *score) add(t *testing.T, template string, carry func(writer, string) string, seed int) {
	t.Helper()
	w := newWriter(seed)
	answer, values := w.fill(template)
	seen := carry(w, answer)
	if seen == "refused" {
		t.Fatalf("refused: %s", answer)
	}
	for _, f := range values {
		intact := strings.Contains(seen, f.value)
		if f.secret {
			s.secrets++
		} else {
			s.harmless++
		}
		switch {
		case f.secret && !intact:
			s.found++
		case !f.secret && !intact:
			s.changed++
			fallthrough
		case f.secret:
			t.Logf("%s is wrong in %q", f.kind, seen)
		}
	}
}

func (s score) String() string {
	return fmt.Sprintf("%d of %d numbers found (%.2f%%), %d of %d amounts and references changed (%.3f%%)",
		s.found, s.secrets, 100*float64(s.found)/float64(s.secrets), s.changed, s.harmless, 100*float64(s.changed)/float64(s.harmless))
}

// The guard must meet its target on the answers that it is fitted to. Those held back are for measuring alone, so fit nothing to them.
// The doubtful ones are chosen to be hard. It misses the target on both, and their bounds only keep that from getting worse.
func TestBankAnswers(t *testing.T) {
	for file, mostChanged := range map[string]float64{"fitted": 0.001, "held-back": 0.008, "doubtful": 0.019} {
		templates := strings.Split(strings.TrimSpace(string(testkit.Must(os.ReadFile("testdata/answers-"+file+".txt")))), "\n")
		for name, carry := range carriers {
			t.Run(file+"/"+name, func(t *testing.T) {
				var s score
				for i := range len(templates) * fillings {
					s.add(t, templates[i/fillings], carry, i)
				}
				if t.Logf("%d answers: %v", len(templates), s); s.secrets == 0 || s.found*100 < s.secrets*99 || float64(s.changed) > mostChanged*float64(s.harmless) {
					t.Errorf("at least 99%% must be found, and at most %v%% changed", 100*mostChanged)
				}
			})
		}
	}
}
