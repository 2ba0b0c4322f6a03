version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - intrange
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
  exclusions:
    presets: [std-error-handling]
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports point one way; docs/architecture.md has the picture.
    depguard:
      rules:
        vocabulary:
          list-mode: strict
          files: ["**/engine/*.go", "!$test"]
          allow: [$gostd]
        schema:
          list-mode: strict
          files: ["**/internal/schema/*.go", "**/internal/shed/*.go", "!$test"]
          allow: [$gostd, github.com/otelsearch/otelsearch/engine$]
        call-path:
          list-mode: strict
          files: ["${config-path}/*.go", "**/internal/record/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/otelsearch/otelsearch/engine$
            - github.com/otelsearch/otelsearch/internal/record$
            - github.com/otelsearch/otelsearch/internal/schema$
            - github.com/otelsearch/otelsearch/internal/shed$
            - go.opentelemetry.io/otel$
            - go.opentelemetry.io/otel/attribute$
            - go.opentelemetry.io/otel/codes$
            - go.opentelemetry.io/otel/metric$
            - go.opentelemetry.io/otel/trace$
            - go.opentelemetry.io/otel/trace/noop$
        protection:
          files: ["${config-path}/overload/**", "${config-path}/retry/**", "!$test"]
          deny:
            - { pkg: go.opentelemetry.io/otel/sdk, desc: the OTel API is enough here }
            - { pkg: github.com/valkey-io, desc: no store on the call path }
            - { pkg: github.com/otelsearch/otelsearch/exporter, desc: no store on the call path }
            - { pkg: github.com/otelsearch/otelsearch/stats, desc: no store on the call path }
            - { pkg: github.com/otelsearch/otelsearch/internal/store, desc: no store on the call path }
        storage:
          files: ["**/internal/store/*.go", "**/internal/valkeyconn/*.go", "**/internal/writer/*.go", "**/internal/follower/*.go", "${config-path}/stats/*.go", "!$test"]
          deny:
            - { pkg: go.opentelemetry.io, desc: storage knows neither metricdata nor pdata }
            - { pkg: github.com/otelsearch/otelsearch/exporter, desc: imports point towards storage }
            - { pkg: github.com/otelsearch/otelsearch/quality, desc: imports point towards storage }
            - { pkg: github.com/otelsearch/otelsearch/dashboard, desc: imports point towards storage }
        quality:
          list-mode: strict
          files: ["${config-path}/quality/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/otelsearch/otelsearch/engine$
            - github.com/otelsearch/otelsearch/stats$

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/otelsearch/otelsearch]
