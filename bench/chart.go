package bench

import (
	"fmt"
	"math"
	"slices"
)

// The plot area within a chart's 480 × 280 box, as hsmreport.html draws it.
const (
	plotLeft, plotRight = 60, 470
	plotTop, plotBottom = 12, 236
)

// These stay apart for colour-blind readers.
var colours = []string{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555"}

// A chart has a line for each batch size, over the numbers of sessions.
type chart struct {
	Title          string
	XTicks, YTicks []mark
	Lines          []line
}

type line struct {
	Name, Colour string
	Points       []mark
}

type mark struct {
	X, Y  float64
	Label string
}

func (r *hsmReport) chart(title string, value func(hsmResult) float64) chart {
	var sessions, batches []int
	var values []float64
	for _, x := range r.Results {
		sessions, batches, values = append(sessions, x.Sessions), append(batches, x.Batch), append(values, value(x))
	}
	sessions, batches = slices.Compact(slices.Sorted(slices.Values(sessions))), slices.Compact(slices.Sorted(slices.Values(batches)))
	y := axisFor(values)
	c := chart{Title: title}
	if y.log {
		c.Title += " (log scale)"
	}
	for _, tick := range y.ticks {
		c.YTicks = append(c.YTicks, mark{Y: y.place(tick), Label: abbreviate(tick)})
	}
	for i, count := range sessions {
		x := plotLeft + (float64(i)+0.5)*(plotRight-plotLeft)/float64(len(sessions))
		c.XTicks = append(c.XTicks, mark{X: math.Round(x), Label: fmt.Sprint(count)})
	}
	for i, batch := range batches {
		l := line{Name: fmt.Sprint("batch ", batch), Colour: colours[i%len(colours)]}
		for j, count := range sessions {
			at := slices.IndexFunc(r.Results, func(x hsmResult) bool { return x.Sessions == count && x.Batch == batch })
			if at >= 0 && values[at] > 0 {
				l.Points = append(l.Points, mark{c.XTicks[j].X, y.place(values[at]), abbreviate(values[at])})
			}
		}
		c.Lines = append(c.Lines, l)
	}
	return c
}

type axis struct {
	log   bool
	ticks []float64
}

// axisFor starts at zero, unless the values span too many orders for that.
func axisFor(values []float64) (a axis) {
	positive := slices.DeleteFunc(slices.Clone(values), func(v float64) bool { return v <= 0 })
	if len(positive) == 0 {
		return axis{ticks: []float64{0, 1}}
	}
	least, most := slices.Min(positive), slices.Max(positive)
	if a.log = most > 100*least; a.log {
		for power := math.Floor(math.Log10(least)); power < math.Log10(most)+1; power++ {
			a.ticks = append(a.ticks, math.Pow(10, power))
		}
		return a
	}
	step := math.Pow(10, math.Floor(math.Log10(most)))
	if most <= 2*step {
		step /= 5
	} else if most <= 5*step {
		step /= 2
	}
	for i := 0.0; i < most/step+1; i++ {
		a.ticks = append(a.ticks, i*step)
	}
	return a
}

func (a axis) place(value float64) float64 {
	low, high := a.ticks[0], a.ticks[len(a.ticks)-1]
	if a.log {
		value, low, high = math.Log(value), math.Log(low), math.Log(high)
	}
	return math.Round(plotBottom - (value-low)/(high-low)*(plotBottom-plotTop))
}

func abbreviate(value float64) string {
	switch {
	case value >= 999_500:
		return fmt.Sprintf("%.3gM", value/1e6)
	case value >= 999.5:
		return fmt.Sprintf("%.3gk", value/1e3)
	}
	return fmt.Sprintf("%.3g", value)
}
