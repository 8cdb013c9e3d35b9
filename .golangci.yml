version: "2"
linters:
  enable: [errorlint, misspell, nolintlint, revive, unconvert, unparam, usestdlibvars]
  exclusions:
    rules:
      - path: _test\.go
        linters: [usestdlibvars]
formatters:
  enable: [gofmt]
