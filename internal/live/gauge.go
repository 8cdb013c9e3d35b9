package live

// A Gauge is a figure of something that runs beside the gateway. Its Help is also its label on the status page.
type Gauge struct {
	Name  string  `json:"name"`
	Help  string  `json:"help"`
	Value float64 `json:"value"`
	// Urgent says that someone should look.
	Urgent bool `json:"urgent"`
}
