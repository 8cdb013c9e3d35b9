package peer

import (
	"encoding/asn1"
	"errors"
	"slices"

	"github.com/emmansun/gmsm/smx509"
)

var (
	oidDeltaCRLIndicator        = asn1.ObjectIdentifier{2, 5, 29, 27}
	oidIssuingDistributionPoint = asn1.ObjectIdentifier{2, 5, 29, 28}
	oidCRLDistributionPoints    = asn1.ObjectIdentifier{2, 5, 29, 31}
)

// A scope is the certificates that a list speaks of. The zero value is all of its CA's.
type scope struct {
	// names are those of its distribution point. A certificate must have one in the same encoding.
	names              []string
	onlyUsers, onlyCAs bool
}

// parseScope reads an issuingDistributionPoint, by section 5.2.5 of RFC 5280.
func parseScope(der []byte) (scope, error) {
	var point struct {
		Name                       asn1.RawValue `asn1:"optional,tag:0"`
		OnlyContainsUserCerts      bool          `asn1:"optional,tag:1"`
		OnlyContainsCACerts        bool          `asn1:"optional,tag:2"`
		OnlySomeReasons            asn1.RawValue `asn1:"optional,tag:3"`
		IndirectCRL                bool          `asn1:"optional,tag:4"`
		OnlyContainsAttributeCerts bool          `asn1:"optional,tag:5"`
		Unknown                    asn1.RawValue `asn1:"optional"`
	}
	rest, err := asn1.Unmarshal(der, &point)
	names := namesOf(point.Name)
	switch {
	case err != nil, len(rest) > 0, point.Unknown.FullBytes != nil, point.Name.FullBytes != nil && names == nil:
		return scope{}, errors.New("the CRL's issuingDistributionPoint is malformed")
	case point.OnlySomeReasons.FullBytes != nil:
		return scope{}, errors.New("the CRL has only some reasons for revocation; a list with all of them is needed")
	case point.IndirectCRL:
		return scope{}, errors.New("the CRL is an indirect one; a list of its signer's own certificates is needed")
	case point.OnlyContainsAttributeCerts:
		return scope{}, errors.New("the CRL is for attribute certificates only")
	}
	return scope{names, point.OnlyContainsUserCerts, point.OnlyContainsCACerts}, nil
}

// namesOf returns each name in a DistributionPointName in DER, or nil if it is absent or malformed.
func namesOf(point asn1.RawValue) (names []string) {
	var fullName []asn1.RawValue
	if _, err := asn1.UnmarshalWithParams(point.Bytes, &fullName, "tag:0"); err == nil {
		for _, name := range fullName {
			names = append(names, string(name.FullBytes))
		}
	} else if _, err := asn1.UnmarshalWithParams(point.Bytes, new([]asn1.RawValue), "tag:1"); err == nil {
		names = []string{string(point.Bytes)} // relative to the CA's name, which a list and its certificates share
	}
	return names
}

// distributionPoints returns the names of the points at which a certificate is listed, whatever the reason.
func distributionPoints(certificate *smx509.Certificate) (names []string, present bool) {
	for _, extension := range certificate.Extensions {
		if !extension.Id.Equal(oidCRLDistributionPoints) {
			continue
		}
		var points []struct {
			Name    asn1.RawValue `asn1:"optional,tag:0"`
			Reasons asn1.RawValue `asn1:"optional,tag:1"`
		}
		if _, err := asn1.Unmarshal(extension.Value, &points); err != nil {
			return nil, true
		}
		for _, point := range points {
			if point.Reasons.FullBytes == nil {
				names = append(names, namesOf(point.Name)...)
			}
		}
		return names, true
	}
	return nil, false
}

// The kinds of GeneralName that are used here.
const (
	directoryName = 4
	uriName       = 6
)

func generalName(kind int, value []byte) string {
	der, _ := asn1.Marshal(asn1.RawValue{Class: asn1.ClassContextSpecific, Tag: kind, IsCompound: kind == directoryName, Bytes: value}) // a raw value cannot fail
	return string(der)
}

func (s scope) takesKindOf(certificate *smx509.Certificate) bool {
	return certificate.IsCA && !s.onlyUsers || !certificate.IsCA && !s.onlyCAs
}

func (s scope) isAtOneOf(points []string) bool {
	return s.names == nil || slices.ContainsFunc(s.names, func(name string) bool { return slices.Contains(points, name) })
}

func (s scope) equal(other scope) bool {
	return slices.Equal(s.names, other.names) && s.onlyUsers == other.onlyUsers && s.onlyCAs == other.onlyCAs
}
