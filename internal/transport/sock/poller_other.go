//go:build !linux

package sock

import "errors"

// Only Linux has the poller.

func watch(uintptr, bool, watcher) (ticket, error) { return 0, errors.ErrUnsupported }
func (ticket) forget()                             {}
func unwatch(uintptr)                              {}
func duplicate(uintptr) (uintptr, error)           { return 0, errors.ErrUnsupported }
func closeDescriptor(uintptr) error                { return errors.ErrUnsupported }
