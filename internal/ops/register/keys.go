package register

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/emmansun/gmsm/sm3"
	"github.com/emmansun/gmsm/smx509"
	"github.com/goccy/go-yaml"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/files/durable"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/partner/onboarding"
)

// The files in a folder of an app's keys.
const signingFile, encryptionFile, certificateFile = "sign.pub.pem", "enc.pub.pem", "tls.pem"

// Keys say where an app's public keys come from: its request, or else its ID and a file for each.
type Keys struct {
	ID, SigningKey, EncryptionKey, Certificate string

	Request                 string
	Expect                  *string
	CAKey, ServerCA, Output string
}

// A keySet is those keys, on their way into a folder of their own.
type keySet struct {
	given   *Keys
	app     string
	request *onboarding.Request // or nil
	// certificates are those that were given or issued, if any. Under TLCP they are sorted into both chains.
	certificates           []*smx509.Certificate
	chain, encryptionChain onboarding.Chain
	overTLCP               bool

	files  map[string][]byte
	folder string // as the config names it
}

func (k *Keys) read() (*keySet, error) {
	set := &keySet{given: k, app: k.ID, files: map[string][]byte{}}
	if k.Certificate != "" {
		certificates, err := keyfile.Certificates(k.Certificate)
		if err != nil {
			return nil, err
		}
		set.certificates, set.chain = certificates, onboarding.ChainOf(certificates)
	}
	if k.Request != "" {
		return set, set.readRequest()
	}
	for _, file := range [][2]string{{signingFile, k.SigningKey}, {encryptionFile, k.EncryptionKey}} {
		if file[1] == "" {
			continue
		}
		key, err := keyfile.Public(file[1])
		if err != nil {
			return nil, err
		}
		set.files[file[0]] = onboarding.Key{PublicKey: key}.PEM()
		fmt.Printf("%s has the key ID %s\n", file[1], key.ID())
	}
	return set, nil
}

func (s *keySet) readRequest() error {
	r, err := onboarding.ReadRequest(s.given.Request)
	if err != nil {
		return err
	}
	s.request, s.app, s.files[signingFile], s.files[encryptionFile] = r, r.App, r.SigningKey.PEM(), r.EncryptionKey.PEM()
	fmt.Printf("The request is from the app %s.\nRequest fingerprint: %s\n", r.App, r.Fingerprint)
	return r.Fingerprint.Expect(s.given.Expect)
}

// store writes the folder. Unless it goes by the app's name alone, it is named for its content too.
// One that an interrupted run has left is taken over.
func (s *keySet) store(c *change, byNameAlone bool) error {
	if s.chain != nil {
		s.files[certificateFile] = s.chain.PEM()
	}
	if s.folder = path.Join(appsFolder, "app-"+s.app); !byNameAlone {
		digest := sm3.Sum(slices.Concat(s.files[signingFile], s.files[encryptionFile], s.files[certificateFile]))
		s.folder += fmt.Sprintf("+%x", digest[:4])
	}
	folder := c.resolve(s.folder)
	if !slices.ContainsFunc(slices.Collect(maps.Keys(s.files)), func(name string) bool { return !holds(filepath.Join(folder, name), s.files[name]) }) {
		return nil
	}
	if err := durable.CreateFolder(folder, s.files); errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s holds other keys, from an earlier registration of %s; move that folder away", folder, s.app)
	} else if err != nil {
		return err
	}
	c.undo = append(c.undo, func() error { return os.RemoveAll(folder) })
	return durable.SyncDir(filepath.Dir(c.path)) // which has the apps' folder
}

func holds(path string, content []byte) bool {
	found, err := os.ReadFile(path)
	return err == nil && bytes.Equal(found, content)
}

// fileKey is the key under which a config names such a file.
func fileKey(file string) string {
	if file == certificateFile {
		return "file"
	}
	return "public_key"
}

// list returns the config's list for one of the files, or nil if the set lacks it.
func (s *keySet) list(file string) []yaml.MapSlice {
	if s.files[file] == nil {
		return nil
	}
	return []yaml.MapSlice{config.Section(fileKey(file), path.Join(s.folder, file))}
}
