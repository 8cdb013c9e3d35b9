package tlcp

import (
	"fmt"
	"slices"
	"strings"
)

// A Suite is a cipher suite.
type Suite uint16

// The suites. ECDHE has forward secrecy, and needs the client's certificates.
const (
	ECDHEWithGCM Suite = 0xe051
	ECCWithGCM   Suite = 0xe053
	ECDHEWithCBC Suite = 0xe011
	ECCWithCBC   Suite = 0xe013
)

var (
	allSuites     = []Suite{ECDHEWithGCM, ECCWithGCM, ECDHEWithCBC, ECCWithCBC}
	defaultSuites = allSuites[:2]
	suiteNames    = map[Suite]string{
		ECDHEWithGCM: "ECDHE_SM4_GCM_SM3", ECCWithGCM: "ECC_SM4_GCM_SM3",
		ECDHEWithCBC: "ECDHE_SM4_CBC_SM3", ECCWithCBC: "ECC_SM4_CBC_SM3",
	}
)

func (s Suite) ecdhe() bool { return s == ECDHEWithGCM || s == ECDHEWithCBC }
func (s Suite) gcm() bool   { return s == ECDHEWithGCM || s == ECCWithGCM }

// String returns the standard's name for the suite.
func (s Suite) String() string {
	if name, ok := suiteNames[s]; ok {
		return name
	}
	return fmt.Sprintf("0x%04x", uint16(s))
}

// ParseSuite is the reverse of String, in any letter case.
func ParseSuite(name string) (Suite, error) {
	for _, s := range allSuites {
		if strings.EqualFold(name, s.String()) {
			return s, nil
		}
	}
	return 0, fmt.Errorf("%q is not one of the TLCP suites %v", name, allSuites)
}

// suites returns those of the config that this side can use.
func (c *Config) suites(ecdhe bool) []Suite {
	listed := c.CipherSuites
	if len(listed) == 0 {
		listed = defaultSuites
	}
	return slices.DeleteFunc(slices.Clone(listed), func(s Suite) bool {
		return !slices.Contains(allSuites, s) || s.ecdhe() && !ecdhe
	})
}
