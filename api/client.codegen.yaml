package: client
output: ../client/client.gen.go
generate: {models: true, client: true}
compatibility: {always-prefix-enum-values: true}
output-options:
  name-normalizer: ToCamelCaseWithInitialisms
  prefer-skip-optional-pointer: true
  prefer-skip-optional-pointer-with-omitzero: true
  exclude-tags: [service, hooks]
