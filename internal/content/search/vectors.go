package search

import (
	"math"
	"sync"
	"weak"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	maxDimensions = 8192
	cacheBytes    = 128 << 20
	cacheOverhead = 200 // bytes for each vector, beside its values
)

// A vector is an embedding at one byte for each dimension, which is enough to rank by.
type vector struct {
	values []int8
	scale  float32 // gives it a length of one
}

func newVector(embedding []float32) vector {
	var largest, squares float64
	for _, x := range embedding {
		largest = max(largest, math.Abs(float64(x)))
	}
	v := vector{values: make([]int8, len(embedding))}
	if largest == 0 {
		return v
	}
	for i, x := range embedding {
		rounded := math.Round(float64(x) / largest * math.MaxInt8)
		v.values[i], squares = int8(rounded), squares+rounded*rounded
	}
	v.scale = float32(1 / math.Sqrt(squares))
	return v
}

func (v vector) cosine(w vector) float32 {
	var sum int32
	for i, x := range w.values[:len(v.values)] {
		sum += int32(x) * int32(v.values[i])
	}
	return float32(sum) * v.scale * w.scale
}

// A vectorCache keeps the vectors that were used last. Its keys are weak, so that it keeps no removed tool alive.
type vectorCache struct {
	mu         sync.Mutex
	bytes      int
	dimensions int
	vectors    *simplelru.LRU[weak.Pointer[entry], vector]
}

func newVectorCache(bytes int) *vectorCache {
	vectors, _ := simplelru.NewLRU[weak.Pointer[entry], vector](1, nil) // only a size below one fails
	return &vectorCache{bytes: bytes, vectors: vectors}
}

// fit readies the cache for vectors of a length, and returns how many it holds. A new length means that the model has changed.
func (c *vectorCache) fit(dimensions int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	room := c.bytes / (dimensions + cacheOverhead)
	if dimensions != c.dimensions {
		c.dimensions = dimensions
		c.vectors.Purge()
		c.vectors.Resize(room)
	}
	return room
}

func (c *vectorCache) get(tools []*entry) (vectors []vector, missing []*entry) {
	vectors = make([]vector, len(tools))
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, tool := range tools {
		var ok bool
		if vectors[i], ok = c.vectors.Get(weak.Make(tool)); !ok {
			missing = append(missing, tool)
		}
	}
	return vectors, missing
}

func (c *vectorCache) add(tools []*entry, vectors []vector) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, tool := range tools {
		if len(vectors[i].values) == c.dimensions {
			c.vectors.Add(weak.Make(tool), vectors[i])
		}
	}
}
