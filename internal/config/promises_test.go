package config

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestKeysAreKept(t *testing.T) {
	var names []string
	for _, key := range slices.Concat(keysOf("gateway.yaml", "", reflect.TypeFor[gatewayFile]()), keysOf("adapter.yaml", "", reflect.TypeFor[adapterFile]())) {
		names = append(names, key.file+": "+strings.TrimPrefix(key.under+"."+key.name, "."))
	}
	testkit.Promised(t, "testdata/promised-keys.txt", names)
}
