package bench

import (
	_ "embed" // for the chart's template
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
)

// The plot area within the chart's width of 760, as relaychart.svg draws it.
const (
	barsLeft, barsRight = 170, 630
	barsTop, barPitch   = 64, 22
)

type bar struct {
	X, Y, Width, LabelX float64
	Name, Label, Colour string
}

//go:embed relaychart.svg
var relayChartText string

var relayChart = template.Must(template.New("").Parse(relayChartText))

// writeSVG draws each relay's CPU time as a bar from nginx's, on a log scale. Without that, it writes nothing.
func (r *relayReport) writeSVG(w io.Writer) error {
	results := slices.DeleteFunc(slices.Clone(r.Results), func(x relayResult) bool { return x.CPUOverNginx == 0 })
	if len(results) == 0 {
		return nil
	}
	low, high := 0.0, 1.0 // powers of two
	for _, x := range results {
		low, high = min(low, math.Floor(math.Log2(x.CPUOverNginx))), max(high, math.Ceil(math.Log2(x.CPUOverNginx)))
	}
	place := func(ratio float64) float64 {
		return math.Round(barsLeft + (math.Log2(ratio)-low)/(high-low)*(barsRight-barsLeft))
	}
	var ticks, headings []mark
	for power := low; power <= high; power++ {
		ticks = append(ticks, mark{X: place(math.Exp2(power)), Label: abbreviate(math.Exp2(power)) + "×"})
	}
	var bars []bar
	y := float64(barsTop)
	for i, x := range results {
		if i == 0 || !x.sameLoad(results[i-1]) {
			headings = append(headings, mark{Y: y + barPitch, Label: r.describeLoad(x)})
			y += 1.5 * barPitch
		}
		from, to := place(min(1, x.CPUOverNginx)), place(max(1, x.CPUOverNginx))
		b := bar{from, y, max(2, to-from), to + 8, x.Relay, fmt.Sprintf("%.1f× (%s)", x.CPUOverNginx, describeCPU(x.cpu())), colours[0]}
		if slices.Contains([]string{"nginx", "haproxy", "baseline"}, x.Relay) {
			b.Colour = "#8a94a3"
		}
		bars, y = append(bars, b), y+barPitch
	}
	return relayChart.Execute(w, map[string]any{
		"Method": r.method(), "Ticks": ticks, "Headings": headings, "Bars": bars, "Bottom": y, "Height": y + 30,
	})
}

func (r *relayReport) describeLoad(x relayResult) string {
	text := fmt.Sprintf("%s: %d streams, %d B, per event", x.Workload, x.Streams, x.EventBytes)
	if x.CPUPerCall > 0 {
		text = fmt.Sprintf("%s: %d clients, %d B, per call", x.Workload, x.Streams, x.EventBytes)
	}
	if x.Seconds != r.Seconds {
		text += fmt.Sprintf(", over %g s", x.Seconds)
	}
	return text
}

func describeCPU(microseconds float64) string {
	if microseconds >= 999.5 {
		return fmt.Sprintf("%.3g ms", microseconds/1000)
	}
	return fmt.Sprintf("%.3g µs", microseconds)
}
