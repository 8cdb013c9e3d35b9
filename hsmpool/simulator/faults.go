package simulator

import (
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
)

// A Fault is something that goes wrong with real devices.
type Fault string

// The faults. The first two happen once, and the others last until Recover.
const (
	DropSessions Fault = "drop-sessions"
	LogOut       Fault = "log-out"
	// Vanish also forgets every client, so each must initialise again, and the
	// token comes back in another slot.
	Vanish Fault = "vanish"
	// Hang blocks every call, and HangOne only the next signature.
	Hang            Fault = "hang"
	HangOne         Fault = "hang-one"
	WrongSignatures Fault = "wrong-signatures"
	// ChangePIN makes the right PIN wrong.
	ChangePIN Fault = "change-pin"
	// FailLogins and NoMemory fail each login before its PIN is judged.
	FailLogins Fault = "fail-logins"
	NoMemory   Fault = "no-memory"
	// VagueRefusals answers a wrong PIN as FailLogins would, and counts it.
	VagueRefusals Fault = "vague-refusals"
	// Recover ends all faults, and a PIN lock-out.
	Recover Fault = "recover"

	oneIsHung Fault = "one is hung"
)

var faults = []Fault{DropSessions, LogOut, Vanish, Hang, HangOne, WrongSignatures, ChangePIN, FailLogins, NoMemory, VagueRefusals, Recover}

// Inject makes a fault happen.
func (d *Device) Inject(fault Fault) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.inject(fault)
}

func (d *Device) inject(fault Fault) {
	switch fault {
	case DropSessions, LogOut:
		for _, c := range d.clients {
			c.privateKey = 0
			for handle, s := range c.sessions {
				if s.hasRight = false; fault == DropSessions {
					delete(c.sessions, handle)
				}
			}
		}
	case Recover:
		clear(d.faults)
		d.wrongPINs = 0
		d.thawed.Broadcast()
	case Vanish:
		clear(d.clients)
		d.slot++
		fallthrough
	default:
		d.faults[fault] = true
	}
}

func (d *Device) waitOutHang(op string) {
	chosen := d.faults[HangOne] && strings.TrimPrefix(op, "sdf-") == "sign"
	if chosen {
		d.faults[HangOne], d.faults[oneIsHung] = false, true
	}
	for d.running.Err() == nil && (d.faults[Hang] || chosen && d.faults[oneIsHung]) {
		d.thawed.Wait()
	}
}

const opFault = "fault"

// InjectAt makes a fault happen in the device that another process serves in dir.
func InjectAt(dir string, fault Fault) error {
	socket, err := socketOf(dir)
	if err != nil {
		return err
	}
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return fmt.Errorf("no simulated device is running in %s: %w", dir, err)
	}
	var m message
	copy(m.op[:], opFault)
	m.reply([]byte(fault))
	if _, err = conn.Write(m.bytes()); err == nil {
		_, err = io.ReadFull(conn, m.bytes())
	}
	if err == nil && m.result != 0 {
		err = fmt.Errorf("%q is not one of %q", fault, faults)
	}
	return errors.Join(err, conn.Close())
}

func (d *Device) injectByName(name string) (result uint64) {
	if !slices.Contains(faults, Fault(name)) {
		return 1
	}
	d.inject(Fault(name))
	return 0
}
