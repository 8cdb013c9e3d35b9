package verify

import (
	"bufio"
	"fmt"
	"io"
	"reflect"
	"strings"
	"time"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
	"github.com/qifeng-gateway/qifeng/internal/ops/console"
)

func (j *Job) checkArtifact(keys *envelope.Keyring) error {
	if len(j.Files) != 1 || !reflect.DeepEqual(*j, Job{Key: j.Key, Keys: j.Keys, Seal: j.Seal, Files: j.Files}) {
		return console.Usagef("--seal takes one file, and no other flag but --key or --keys")
	}
	seal, err := textfile.Read(*j.Seal)
	if err != nil {
		return console.Usagef("--seal: %w", err)
	}
	return withFile(j.Files[0], func(content *bufio.Reader) error {
		hash := sm3.New()
		if _, err := io.Copy(hash, content); err != nil {
			return console.Usage(err)
		}
		a, signedAt, err := keys.CheckArtifact(strings.Trim(strings.Join(strings.Fields(seal), ""), `"`), envelope.Digest(hash.Sum(nil)))
		if err == nil {
			fmt.Printf("authentic: version %d of the artifact %q of the completed task %q, sealed at %s\n", a.Version, a.ID, a.TaskID, signedAt.UTC().Format(time.RFC3339))
		}
		return err
	})
}
