package register

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/partner/onboarding"
)

// lastAnswers is how long an answer that began under the old encryption key may go on.
const lastAnswers = 24 * time.Hour

// A Rotation is the flags of "qifeng app rotate". It has two steps, so that neither side need act at a set time.
type Rotation struct {
	Keys
	Storage
	Service string
}

// Begin puts the new keys after the old. Either signing key and either certificate is then
// accepted, but answers stay under the old encryption key, which is first among equals.
func (r *Rotation) Begin(configPath string) error {
	keys, err := r.read()
	if err != nil {
		return err
	}
	return apply(configPath, func(c *change) error {
		app, err := c.app(keys.app)
		if err != nil {
			return err
		}
		signer, err := r.signer(c, app, keys)
		if err != nil {
			return err
		}
		if err := errors.Join(r.checkStorage(c.gateway.Partners[keys.app], keys), checkNew(c, keys), keys.certify(c, c.gateway.Partners[keys.app].RequireTLCP)); err != nil {
			return err
		}
		if err := keys.store(c, false); err != nil {
			return err
		}
		for _, list := range lists(app, signer) {
			if entry := keys.list(list.file); entry != nil {
				c.dropLapsed(list.at)
				c.Append(list.at, entry[0])
			}
		}
		r.set(c, app)
		c.say("Added the new keys of %s beside the old. Confirm that by another channel, such as the phone, and reload the gateway.", keys.app)
		if err := keys.reply(c); err != nil {
			return err
		}
		c.say(`Once the partner uses them everywhere, run "qifeng app rotate %s --finish".`, keys.app)
		return nil
	})
}

// A keyList is where an app's files of one kind are listed.
type keyList struct {
	at   config.Path
	file string
}

func lists(app, signer config.Path) []keyList {
	return []keyList{{signer.To("signing_keys"), signingFile}, {app.To("encryption_keys"), encryptionFile}, {app.To("certificates"), certificateFile}}
}

// signers returns the app, if it has signing keys of its own, and its services.
func (c *change) signers(app config.Path) []config.Path {
	return slices.DeleteFunc(append(c.Items(app.To("services")), app), func(at config.Path) bool { return c.Items(at.To("signing_keys")) == nil })
}

// signer finds whose signing key is replaced. A request must come from that key's holder, or be vouched for by its fingerprint.
func (r *Rotation) signer(c *change, app config.Path, keys *keySet) (config.Path, error) {
	signers := c.signers(app)
	if request := keys.request; request != nil {
		for _, signer := range signers {
			if request.Replaces.PublicKey != nil && c.lists(signer.To("signing_keys"), request.Replaces.ID()) {
				return signer, nil
			}
		}
		if r.Expect == nil {
			return nil, fmt.Errorf("no key of %s has signed this request; if the partner has lost its key, have them read you the fingerprint, and give it as --expect", keys.app)
		}
	}
	switch {
	case r.Service != "":
		return c.service(app, r.Service)
	case len(signers) == 1 || keys.files[signingFile] == nil && len(signers) > 0 || c.Items(app.To("signing_keys")) != nil:
		return signers[len(signers)-1], nil
	}
	return nil, errors.New("say with --service whose signing key this is")
}

func (c *change) lists(list config.Path, id envelope.KeyID) bool {
	return slices.ContainsFunc(c.Items(list), func(item config.Path) bool {
		key, err := keyfile.Public(c.resolve(c.Text(item.To("public_key"))))
		return err == nil && key.ID() == id && !c.lapsed(item)
	})
}

// checkStorage keeps the record true of every key that is valid, old or new.
func (r *Rotation) checkStorage(partner *settings.Partner, keys *keySet) error {
	switch {
	case r.KeyStorage == settings.Hardware && partner.KeyStorage != settings.Hardware:
		return errors.New(`the old keys stay valid until the rotation is finished; record hardware then, with "qifeng app renew --key-storage hardware"`)
	case keys.request != nil && !keys.request.InHardware() && partner.KeyStorage != settings.Software && r.KeyStorage != settings.Software:
		return errors.New("a new key is in software, and the app is not recorded so; give --key-storage software, and --accept-software-keys if it is to reach more than A1, L1 calls")
	case r.KeyStorage == "" && partner.KeyStorage == settings.Hardware && (keys.files[signingFile] != nil || keys.files[encryptionFile] != nil):
		return errors.New("the app's keys are recorded as in hardware, which no file can prove; find out where the new keys are, and give --key-storage hardware or software")
	}
	return nil
}

func checkNew(c *change, keys *keySet) error {
	app := c.gateway.Apps[keys.app]
	for _, known := range slices.Concat(app.SigningKeys, app.EncryptionKeys) {
		if text := (onboarding.Key{PublicKey: known.Key}).PEM(); bytes.Equal(text, keys.files[signingFile]) || bytes.Equal(text, keys.files[encryptionFile]) {
			return fmt.Errorf("%s has key %s already", keys.app, known.Key.ID())
		}
	}
	return nil
}

func (c *change) lapsed(key config.Path) bool {
	end, err := config.ParseInstant(c.Text(key.To("not_after")))
	return err == nil && end.Before(time.Now())
}

func (c *change) dropLapsed(list config.Path) {
	for _, item := range slices.Backward(c.Items(list)) {
		if c.lapsed(item) {
			c.Delete(item)
		}
	}
}

// Finish retires all but the keys that Begin added last.
func (r *Rotation) Finish(configPath string) error {
	return apply(configPath, func(c *change) error {
		app, err := c.app(r.ID)
		if err != nil {
			return err
		}
		signers, retired := c.signers(app), []string{}
		for _, signer := range signers {
			for _, item := range c.superseded(keyList{signer.To("signing_keys"), signingFile}) {
				retired = append(retired, path.Dir(c.Text(item.To("public_key"))))
				c.retire(item, "public_key")
			}
		}
		for _, item := range c.superseded(keyList{app.To("certificates"), certificateFile}) {
			// Among several signers, a certificate is known for one's own only by the folder that it shares with that one's key.
			if file := c.Text(item.To("file")); len(signers) == 1 || file != "" && slices.Contains(retired, path.Dir(file)) {
				c.retire(item, "file")
			}
		}
		c.switchEncryption(app.To("encryption_keys"))
		if c.report == nil {
			return fmt.Errorf("%s has no rotation under way", r.ID)
		}
		c.say("Finished the rotation of %s. Reload the gateway.", r.ID)
		return nil
	})
}

// superseded returns the items before the last, backwards, if Begin added that one.
func (c *change) superseded(list keyList) []config.Path {
	items := c.Items(list.at)
	slices.Reverse(items)
	if len(items) < 2 || !rotatedFolder.MatchString(c.Text(items[0].To(fileKey(list.file)))) {
		return nil
	}
	return items[1:]
}

var rotatedFolder = regexp.MustCompile(`^` + appsFolder + `/app-[^/]+\+[0-9a-f]{8}/`)

func (c *change) retire(item config.Path, key string) {
	c.say("Retired %s.", cmp.Or(c.Text(item.To(key)), item.String()))
	c.Delete(item)
}

// switchEncryption lets the old keys run out, since taking one away would end the answers that are under way.
func (c *change) switchEncryption(list config.Path) {
	old, now := c.superseded(keyList{list, encryptionFile}), time.Now().UTC()
	newest := list.To(len(old))
	if old == nil || c.Get(newest.To("not_before")) != nil {
		return
	}
	c.Set(newest.To("not_before"), now.Format(time.RFC3339Nano))
	for _, item := range old {
		if end, err := config.ParseInstant(c.Text(item.To("not_after"))); err != nil || end.After(now.Add(lastAnswers)) {
			c.Set(item.To("not_after"), now.Add(lastAnswers).Format(time.RFC3339))
		}
	}
	c.say("New answers are encrypted for %s.", c.Text(newest.To("public_key")))
}
