version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - misspell
    - nolintlint
    - unconvert
    - wastedassign
  exclusions:
    presets:
      - std-error-handling
    rules:
      # Our JSON library has this option, and staticcheck does not know it yet.
      - linters: [staticcheck]
        text: unknown `embed` tag option
formatters:
  enable:
    - gofmt
