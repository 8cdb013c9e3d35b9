module github.com/qifeng-gateway/qifeng

go 1.26.0

require (
	github.com/emmansun/gmsm v0.44.1
	github.com/gowebpki/jcs v1.0.2
)

require golang.org/x/crypto v0.59.0 // indirect
