version: "2"
linters:
  enable:
    - bodyclose
    - errorlint
    - gocritic
    - gocyclo
    - misspell
    - modernize
    - nilerr
    - noctx
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    gocyclo:
      min-complexity: 22
    gocritic:
      disabled-checks: [ifElseChain]
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      dot-import-whitelist: [github.com/amend/amend/internal/server/servertest]
  exclusions:
    presets: [std-error-handling]
    rules:
      # Tests read as sentences with the rig's names unqualified.
      - {path: _test\.go, text: dot-imports}
      # These hand each response to client.Decode, which closes it.
      - {path: internal/(cli|server/benchmark|server/console|terraform)/, linters: [bodyclose]}
      # The linter predates this option of the json v2 package.
      - {text: "unknown `embed` tag option", linters: [staticcheck]}
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt]
