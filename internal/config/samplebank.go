package config

// SampleBankOf returns the address at which a gateway.yaml wants the sample bank served. It is empty for none, and for a mistake.
func SampleBankOf(path string) string {
	var file gatewayFile
	d, err := load(path, &file)
	if err != nil {
		return ""
	}
	return d.sampleBank(&file)
}

func (d *document) sampleBank(file *gatewayFile) string {
	if file.SampleBank == "" || !d.require(file.Dev, "sample_bank", "is only for development") || !d.check("sample_bank", CheckLoopback(file.SampleBank)) {
		return ""
	}
	return file.SampleBank
}
