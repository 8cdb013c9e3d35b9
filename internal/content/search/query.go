package search

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A query is a request as it was read.
type query struct {
	clues map[clueKey]*clue
	parts []part
	names []term // of its words that may be a tool's whole name
}

// A clue is something to look for in tools. A tool has it if it has any of its phrases.
type clue struct {
	label   string
	phrases []phrase
	literal bool // it is not the glossary's
	found   []evidence
}

type clueKey struct {
	term    term
	concept string
}

// A part is one thing that is asked for.
type part struct {
	Part
	mentions []mention
}

// A mention is one place where a query gives a clue.
type mention struct {
	weighted
	word *clue // that the clue stands in for, if it is a root or a topic
}

type weighted struct {
	*clue
	weight float32
}

// maxParts bounds the work for one query. What follows the last part is read with it.
const maxParts = 24

// patterns are compiled at first use, as the word lists are read.
var patterns = sync.OnceValue(func() (p struct{ boundary, address, code, person, amount, particle, filler, name *regexp.Regexp }) {
	const (
		numeral = `[一二两三四五六七八九十百千万亿几]`
		// These surnames begin few ordinary words. Any other is known by the title after it.
		surname = `[张王李赵刘陈杨吴孙朱胡郭郑邓冯曹彭蒋蔡潘杜魏吕丁沈姚卢姜崔谭廖贾韦邹孟秦邱侯邵袁徐韩唐宋梁罗]`
	)
	p.boundary = regexp.MustCompile(`[.?!]+(?:\s+|$)|[;?!。\n]|(?i:,\s*and\b|\b(?:then|and also|after that|afterwards|additionally|finally|lastly|` +
		`as well as|including|such as|specifically|particularly|especially)\b)|` +
		`然后|顺便|另外|并且|以及|同时|接着|之后再|,\s*(?:再|还有|还要|也|并)`)
	p.address = regexp.MustCompile(`(?i)\b(https?://|www\.)[!-~]+|[\w.+-]+@[\w-]+(\.[\w-]+)+`)
	p.code = regexp.MustCompile(`[A-Za-z\d]*\d[A-Za-z]*\d[A-Za-z]*\d[A-Za-z\d]*`)
	p.person = regexp.MustCompile(`\b(?:Mr|Mrs|Ms|Miss|Dr)\.? [A-Z][a-z]+(?: [A-Z][a-z]+)?|\p{Han}(?:先生|女士|小姐)|` +
		`(^|[\s,查给往向把帮下看是和跟户叫])(` + surname + `\p{Han}{1,2}?)(的|名下|$|[\s,转打汇])`)
	p.amount = regexp.MustCompile(`(?:\d[\d,.]*|` + numeral + `+)[百千万亿]*多?(?:块钱|块|元)|(?:\d[\d,.]*|` + numeral + `)[百千万亿]` + numeral + `*|([转打汇存取借贷还充付交])\s*\d{2,7}\b`)
	p.particle = regexp.MustCompile(`一?[下个点些张笔份次]|[了过的得]`)
	p.filler = regexp.MustCompile(strings.Join(wordsOfList("filler-zh.txt"), "|"))
	p.name = regexp.MustCompile(`[\w./-]*\w`)
	return p
})

// split divides a folded request where it may turn to something else.
func split(text string) []string {
	return slices.DeleteFunc(patterns().boundary.Split(text, maxParts), func(s string) bool { return strings.TrimSpace(s) == "" })
}

// scrub drops what a request says of one case, and no tool could: addresses, people and IDs. An amount becomes the word for
// money, so that 转五千 is read as 转钱.
func scrub(text string, glossary *Glossary) string {
	p := patterns()
	text = p.address.ReplaceAllStringFunc(text, func(address string) string {
		if strings.Contains(address, "@") && !strings.Contains(address, "/") {
			return " email "
		}
		return " url" + address[len(strings.TrimRight(address, ".,;?!")):] + " "
	})
	text = p.person.ReplaceAllStringFunc(text, func(match string) string {
		groups := p.person.FindStringSubmatch(match)
		if groups == nil || match == text && groups[3] == "" || len(glossary.meanings(groups[2])) > 0 { // 韩元 is nobody
			return match
		}
		return groups[1] + " " + groups[3]
	})
	return p.amount.ReplaceAllString(text, "${1}钱")
}

func readQuery(text string, glossary *Glossary) *query {
	q := &query{clues: map[clueKey]*clue{}}
	text = fold(text)
	for _, name := range patterns().name.FindAllString(text, -1) {
		if name == strings.TrimSpace(text) || isIdentifier(name) {
			q.names = append(q.names, nameTerm.of(strings.ToLower(name)))
		}
	}
	for _, piece := range split(scrub(text, glossary)) {
		if p := q.readPart(piece, glossary); len(p.mentions) > 0 {
			q.parts = append(q.parts, p)
		}
	}
	return q
}

// isIdentifier tells get_balance, getBalance and tx1002 from ordinary words, which name a tool only by chance.
func isIdentifier(word string) bool {
	return strings.ContainsAny(word, "_./0123456789") || word[1:] != strings.ToLower(word[1:]) && word != strings.ToUpper(word)
}

// What a clue counts for, beside a word's 1.
const (
	characterWeight = 0.3
	pairWeight      = 0.7
	vagueWeight     = 0.7
	rootWeight      = 0.3
	topicWeight     = 0.8
	// An English term has been counted as its words, and is more often meant in a sense that is not a bank's.
	englishTermWeight = 0.5
)

func (q *query) readPart(text string, glossary *Glossary) (p part) {
	for word := range words(patterns().filler.ReplaceAllString(patterns().code.ReplaceAllString(text, " "), " ")) {
		if isChinese(word) {
			q.readChinese(&p, word)
		} else {
			q.readEnglish(&p, word)
		}
	}
	meanings := glossary.meanings(text)
	if joined := patterns().particle.ReplaceAllString(text, ""); joined != text { // 开个户 is 开户
		meanings = append(meanings, glossary.meanings(joined)...)
	}
	seen := map[string]bool{}
	for _, m := range meanings {
		if seen[m.label] {
			continue
		}
		label, weight := m.said+" → "+m.label, float32(1)
		if isASCII(m.said) {
			weight = englishTermWeight
		}
		seen[m.label], p.Expansions = true, append(p.Expansions, label)
		p.mention(q.clue(clueKey{concept: m.label}, label, m.phrases...), weight, nil)
	}
	return p
}

// readChinese needs no dictionary: each character is a clue, and so is each pair.
func (q *query) readChinese(p *part, run string) {
	p.Words = append(p.Words, run)
	for single, pair := range grams(run) {
		p.mention(q.termClue(wordTerm.of(single), single), characterWeight, nil)
		if pair != "" {
			p.mention(q.termClue(wordTerm.of(pair), pair), pairWeight, nil)
		}
	}
}

func (q *query) readEnglish(p *part, word string) {
	senses := vocabulary().senses(word)
	if senses == nil {
		return
	}
	own, weight := q.termClue(senses[0].term, senses[0].label), float32(1)
	if senses[0].vague {
		weight = vagueWeight
	}
	p.Words = append(p.Words, senses[0].label)
	for _, s := range senses {
		switch c := q.termClue(s.term, s.label); s.kind {
		case rootTerm:
			p.mention(c, weight*s.weight*rootWeight, own)
		case topicTerm:
			p.mention(c, weight*s.weight*topicWeight, own)
		default:
			p.mention(c, weight*s.weight, nil)
		}
	}
}

func (p *part) mention(c *clue, weight float32, word *clue) {
	p.mentions = append(p.mentions, mention{weighted{c, weight}, word})
}

func (q *query) termClue(t term, label string) *clue {
	return q.clue(clueKey{term: t}, label, phrase{t})
}

// clue returns the query's one clue of a key.
func (q *query) clue(key clueKey, label string, phrases ...phrase) *clue {
	if q.clues[key] == nil {
		q.clues[key] = &clue{label: label, phrases: phrases, literal: key.concept == ""}
	}
	return q.clues[key]
}
