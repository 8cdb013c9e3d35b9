package register

import (
	"errors"
	"fmt"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/config/settings"
)

// Storage is what the bank records of where an app keeps its keys. What is not given stays as it is.
type Storage struct {
	KeyStorage         settings.KeyStorage
	AcceptSoftwareKeys *bool
}

func (s Storage) set(c *change, app config.Path) {
	if s.KeyStorage != "" {
		c.Set(app.To("key_storage"), string(s.KeyStorage))
	}
	if s.AcceptSoftwareKeys != nil {
		c.Set(app.To("accept_software_keys"), *s.AcceptSoftwareKeys)
	}
	if g, _ := c.Gateway(); g != nil && g.Partners[c.Text(app.To("id"))].PublicOnly() { // vet reports what is wrong
		c.say(`Its keys are in software, so it reaches only calls that are classed A1 and L1. "qifeng app renew --accept-software-keys" lifts that.`)
	}
}

// A Renewal is the flags of "qifeng app renew".
type Renewal struct {
	Storage
	ID, Service, NotAfter string
}

// ApplyTo changes the app's terms in a gateway.yaml.
func (r *Renewal) ApplyTo(configPath string) error {
	return apply(configPath, func(c *change) error {
		app, err := c.app(r.ID)
		if err == nil && r.NotAfter != "" {
			err = r.extend(c, app)
		}
		if err == nil {
			r.set(c, app)
			c.say("Renewed %s. Reload the gateway.", r.ID)
		}
		return err
	})
}

func (r *Renewal) extend(c *change, app config.Path) error {
	end, err := config.ParseInstant(r.NotAfter)
	if err != nil || end.Before(time.Now()) {
		return fmt.Errorf("--not-after: %q is not a date or a time with its zone that is yet to come, such as %s", r.NotAfter, time.Now().AddDate(1, 0, 0).Format(time.DateOnly))
	}
	services := c.Items(app.To("services"))
	if r.Service != "" {
		service, err := c.service(app, r.Service)
		if err != nil {
			return err
		}
		services = []config.Path{service}
	} else if len(services) == 0 {
		return errors.New("the app has no services, and so no grant that ends")
	}
	for _, service := range services {
		c.Set(service.To("not_after"), r.NotAfter)
		c.say("The grant of service:%s ends at %s.", c.Text(service.To("name")), end.Format(time.RFC3339))
	}
	return nil
}
