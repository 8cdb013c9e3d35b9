package config_test

import (
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
)

func TestDevelopmentModeIsOnlyForAGatewayOnLoopback(t *testing.T) {
	for _, gateway := range []string{`"https://bank.example"`, `"https://bank.example"` + "\ntunnel: 127.0.0.1:9443"} {
		path, _ := edited(t, devsetup.AdapterFile, strings.NewReplacer(`"http://127.0.0.1:8443"`, gateway).Replace)
		if _, err := config.LoadAdapter(path); err == nil || !strings.Contains(err.Error(), "dev: is only for a gateway on loopback") {
			t.Errorf("%s: got %v", gateway, err)
		}
	}
}

func TestMistakesInADecryptionKeysDevice(t *testing.T) {
	const software, inDevice = "  private_key: partner/enc.key.pem", "  public_key: partner/enc.pub.pem\n  devices:\n    - pin_file: bank/admin.token\n      pkcs11: {module: m, token: t, key: k, preset: sansec"
	expectMistakes(t, devsetup.AdapterFile, func(path string) error { _, err := config.LoadAdapter(path); return err }, []mistake{
		{software, inDevice + "}", "decryption_key.devices[0].pkcs11: needs the vendor's mechanism"},
		{software, inDevice + ", mechanism: 1, input: digest}", "decryption_key.devices[0].pkcs11.input: must be one of [c1c3c2 c1c2c3 asn1]"},
		{software, "  public_key: partner/enc.pub.pem\n" + software, "decryption_key.private_key: is for a software key"},
	})
}
