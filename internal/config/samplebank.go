package config

func (d *document) sampleBank(file *gatewayFile) string {
	if file.SampleBank == "" || !d.require(file.Dev, "sample_bank", "is only for development") || !d.check("sample_bank", CheckLoopback(file.SampleBank)) {
		return ""
	}
	return file.SampleBank
}
