version: "2"
run:
  build-tags:
    - interop
linters:
  settings:
    misspell:
      ignore-rules:
        - ect # ECN-capable transport
  default: standard
  enable:
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
  exclusions:
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
