package h2

import (
	"cmp"
	"errors"
	"fmt"
	"syscall"

	"golang.org/x/net/http2"
)

var (
	errProtocol    = http2.ConnectionError(http2.ErrCodeProtocol)
	errFlowControl = http2.ConnectionError(http2.ErrCodeFlowControl)
)

// Next reads one frame, or one whole header, and acts on it. If a client has opened a stream with it, that is returned.
func (c *Conn) Next() (opened *Stream, err error) {
	frame, err := c.in.ReadFrame()
	var header *Header
	if first, ok := frame.(*http2.HeadersFrame); ok && err == nil {
		header, err = c.readHeader(first)
	}
	c.mu.Lock()
	defer c.unlock()
	_, isSettings := frame.(*http2.SettingsFrame)
	switch c.calls.heard = true; {
	case c.err != nil:
		return nil, c.err
	case errors.Is(err, http2.ErrFrameTooLarge):
		err = http2.ConnectionError(http2.ErrCodeFrameSize)
	case err != nil:
	case !c.greeted && !isSettings:
		err = errProtocol
	case header != nil:
		opened, err = c.onHeader(header)
	default:
		err = c.onFrame(frame)
	}
	if fault, ok := errors.AsType[http2.StreamError](err); ok {
		err = c.onFault(fault)
	}
	if err != nil {
		c.fail(err)
	}
	return opened, err
}

func (c *Conn) onFrame(frame http2.Frame) error {
	switch f := frame.(type) {
	case *http2.DataFrame:
		return c.onData(f)
	case *http2.WindowUpdateFrame:
		return cmp.Or(c.flood.spend(), c.onWindowUpdate(f))
	case *http2.RSTStreamFrame:
		return c.onReset(f)
	case *http2.SettingsFrame:
		return cmp.Or(c.flood.reply(), c.onSettings(f))
	case *http2.PingFrame:
		if !f.IsAck() {
			return cmp.Or(c.flood.reply(), c.out.WritePing(true, f.Data))
		} else if c.warned {
			c.goAway(http2.ErrCodeNo)
		}
	case *http2.GoAwayFrame:
		c.onGoAway(f)
	case *http2.PriorityFrame:
		if f.StreamDep == f.StreamID {
			return errProtocol
		}
	case *http2.PushPromiseFrame:
		return errProtocol
	}
	return c.flood.spend()
}

// unused reports whether no stream has had this ID, or could have.
func (c *Conn) unused(id uint32) bool { return id > c.lastID || id%2 == 0 }

// onFault resets the one stream on which the peer has broken the rules.
func (c *Conn) onFault(fault http2.StreamError) error {
	if s := c.streams[fault.StreamID]; s != nil {
		s.reset(fault.Code, fault)
	} else if c.unused(fault.StreamID) {
		return errProtocol
	} else {
		_ = c.out.WriteRSTStream(fault.StreamID, fault.Code)
	}
	return c.flood.reply()
}

func (c *Conn) onHeader(h *Header) (opened *Stream, err error) {
	switch s := c.streams[h.id]; {
	case s != nil:
		return nil, s.onHeader(h)
	case c.client && c.unused(h.id), h.id%2 == 0:
		return nil, errProtocol
	case h.id <= c.lastID && (c.client || h.last && c.flood.late > 0): // it has crossed our reset
		return nil, c.flood.spend()
	case h.id <= c.lastID:
		return nil, errProtocol
	}
	if c.lastID = h.id; c.leaving || len(c.streams) >= c.limits.Streams {
		c.flood.late += Window
		return nil, http2.StreamError{StreamID: h.id, Code: http2.ErrCodeRefusedStream}
	}
	s := c.newStream(h.id)
	s.takeHeader(h)
	return s, nil
}

func (c *Conn) onData(f *http2.DataFrame) error {
	size := int(f.Length)
	if c.unacked += size; c.unacked > maxWindow/2 {
		_ = c.out.WriteWindowUpdate(0, uint32(c.unacked))
		c.unacked = 0
	}
	if len(f.Data()) == 0 {
		if err := c.flood.spend(); err != nil {
			return err
		}
	}
	if s := c.streams[f.StreamID]; s != nil {
		return s.onData(f)
	} else if c.flood.late == 0 || c.unused(f.StreamID) {
		return http2.StreamError{StreamID: f.StreamID, Code: http2.ErrCodeStreamClosed}
	}
	c.flood.late = max(c.flood.late-size, 0)
	return nil
}

func (c *Conn) onWindowUpdate(f *http2.WindowUpdateFrame) error {
	more := int(f.Increment)
	switch s := c.streams[f.StreamID]; {
	case f.StreamID == 0 && c.window > maxWindow-more:
		return errFlowControl
	case f.StreamID == 0:
		c.window += more
	case c.unused(f.StreamID):
		return errProtocol
	case s == nil:
	case s.window > maxWindow-more:
		return http2.StreamError{StreamID: s.id, Code: http2.ErrCodeFlowControl}
	default:
		s.window += more
		s.joinLine()
	}
	c.serveLine()
	return nil
}

// onReset sends a client away that keeps giving up its requests. The streams that it has open go on.
func (c *Conn) onReset(f *http2.RSTStreamFrame) error {
	s := c.streams[f.StreamID]
	switch {
	case c.unused(f.StreamID):
		return errProtocol
	case s == nil:
		return c.flood.spend()
	case c.client && f.ErrCode == http2.ErrCodeRefusedStream && s.unanswered():
		s.fail(ErrRefused)
		return nil
	case !c.client && s.mark == 0 && !c.flood.resets.Allow():
		c.goAway(http2.ErrCodeEnhanceYourCalm)
	}
	s.fail(fmt.Errorf("the HTTP/2 stream was reset with %v: %w", f.ErrCode, syscall.ECONNRESET))
	return nil
}

func (c *Conn) onSettings(f *http2.SettingsFrame) error {
	if f.IsAck() {
		return nil
	}
	before := c.streamWindow
	err := f.ForeachSetting(func(setting http2.Setting) error {
		switch setting.ID {
		case http2.SettingInitialWindowSize:
			c.streamWindow = int(setting.Val)
		case http2.SettingMaxConcurrentStreams:
			c.calls.most = int(min(setting.Val, uint32(c.limits.Streams)))
		}
		return setting.Valid()
	})
	if err != nil {
		return err
	}
	c.greeted = true
	_ = c.out.WriteSettingsAck()
	for _, s := range c.streams {
		if s.window-before > maxWindow-c.streamWindow {
			return errFlowControl
		}
		s.window += c.streamWindow - before
		s.joinLine()
	}
	c.serveLine()
	return nil
}

// onGoAway means nothing to a server, which opens no stream.
func (c *Conn) onGoAway(f *http2.GoAwayFrame) {
	if !c.client {
		return
	}
	for id, s := range c.streams {
		if id > f.LastStreamID && s.unanswered() {
			s.fail(ErrRefused)
		}
	}
	c.retire()
}
