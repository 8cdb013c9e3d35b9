package devsetup

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
)

// DeviceFolder is where a rehearsal's simulated HSM is to run.
const DeviceFolder = "hsm"

// WriteRehearsal fills dir with a production set-up for one machine, in front of the sample bank.
// It lacks only its pins, which package rehearsal adds.
func WriteRehearsal(dir string, options Options) error {
	if err := errors.Join(options.checkDevelopment(), options.checkUpstream(), checkVacant(dir, DeviceFolder, "tools.pins.json", "a2a-card.json")); err != nil {
		return err
	}
	options.TLS = options.TLS || !options.TLCP
	if err := fill(dir, "rehearsal", values{Options: options, AppID: AppID, GrantEnd: time.Now().Add(firstGrant).Format(time.DateOnly)}); err != nil {
		return err
	}
	in := func(name string) string { return filepath.Join(dir, name) }
	return errors.Join(copyFiles(dir, "rehearsal/"+toolsFile), keyfile.Generate(in("partner/sign")), keyfile.Generate(in("partner/enc")),
		textfile.Create(in("partner/agent.token"), []byte(rand.Text()+"\n"), 0o600), options.writeCertificates(dir), writeDeviceKey(in), createStore(dir))
}

// writeDeviceKey leaves the key and the PIN where "qifeng hsm simulate" finds them.
func writeDeviceKey(in func(string) string) error {
	if err := os.Mkdir(in(DeviceFolder), 0o700); err != nil {
		return err
	}
	if err := keyfile.Generate(in(DeviceFolder + "/own")); err != nil {
		return err
	}
	public, err := os.ReadFile(in(DeviceFolder + "/own.pub.pem"))
	return errors.Join(err, textfile.Create(in("bank/sign.pub.pem"), public, 0o644), textfile.Create(in(DeviceFolder+"/pin"), []byte(rand.Text()+"\n"), 0o600))
}
