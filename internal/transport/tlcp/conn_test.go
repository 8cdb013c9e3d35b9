package tlcp

import (
	"bytes"
	"io"
	"testing"
)

func TestEverySuiteCarriesDataOfAnySizeBothWays(t *testing.T) {
	for _, suite := range allSuites {
		clientConfig, serverConfig := configs(suite)
		client, server := connect(t, clientConfig, serverConfig)
		go func() {
			_, _ = io.Copy(server, server)
			_ = server.Close()
		}()
		var sent []byte
		go func() {
			for _, size := range []int{1, 15, 16, 17, 255, maxPlaintext - 1, maxPlaintext, maxPlaintext + 1, 100_000} {
				data := randomBytes(size)
				sent = append(sent, data...)
				_, _ = client.Write(data)
			}
			_ = client.CloseWrite()
		}()
		if got, err := io.ReadAll(client); err != nil || len(got) < 100_000 || !bytes.Equal(got, sent) {
			t.Errorf("%v: %d of %d bytes came back, and %v", suite, len(got), len(sent), err)
		}
	}
}
