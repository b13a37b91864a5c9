version: "2"
linters:
  enable:
    - bodyclose
    - depguard
    - errorlint
    - forbidigo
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
    depguard:
      rules:
        pure:
          files: ["**/internal/{workload,secret,owner,remote,change,check,batch,rollout}/*.go", "!$test"]
          deny:
            - {pkg: context}
            - {pkg: net/http}
            - {pkg: os}
            - {pkg: github.com/amend/amend/internal/access}
            - {pkg: github.com/amend/amend/internal/platform}
            - {pkg: github.com/amend/amend/internal/store}
    forbidigo:
      forbid: [{pattern: '^time\.(Now|Since|Until|Sleep)$', msg: a pure package is given the time}]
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
      - {path-except: "internal/(workload|secret|owner|remote|change|check|batch|rollout)/[^/]*$", linters: [forbidigo]}
      - {path: _test\.go, linters: [forbidigo]}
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
