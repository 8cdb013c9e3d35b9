package mcpcodec

import "time"

// Pass makes the sessions' questions and abandoned calls so much older.
func (c *Codec) Pass(d time.Duration) {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	for _, s := range c.server.sessions {
		s.abandoned = s.abandoned.Add(-d)
		for i := range s.strays {
			s.strays[i].came = s.strays[i].came.Add(-d)
		}
	}
}
