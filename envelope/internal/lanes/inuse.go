package lanes

// InUse names what this package computes in assembly on this processor.
func InUse() (jobs []string) {
	if best.compress != nil {
		jobs = append(jobs, "SM3 ("+best.name+")")
	}
	if ownGCM(new([16]byte)) != nil {
		jobs = append(jobs, "SM4-GCM")
	}
	if EncodeBase64(make([]byte, 64), make([]byte, 48)) > 0 {
		jobs = append(jobs, "base64")
	}
	return jobs
}
