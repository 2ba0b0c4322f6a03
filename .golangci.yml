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
          files: ["${config-path}/engine/*.go", "${config-path}/engine/internal/**", "!$test"]
          allow: [$gostd, golang.org/x/text, github.com/otelsearch/otelsearch/engine/internal]
        schema:
          list-mode: strict
          files: ["**/internal/schema/*.go", "!$test"]
          allow: [$gostd, github.com/otelsearch/otelsearch/engine$]
        call-path:
          files:
            - ${config-path}/*.go
            - ${config-path}/fallback/**
            - ${config-path}/fanout/**
            - ${config-path}/overload/**
            - ${config-path}/retry/**
            - "**/internal/record/*.go"
            - "**/internal/callpath/*.go"
            - "!$test"
          deny:
            - { pkg: go.opentelemetry.io/otel/sdk, desc: the OTel API is enough here }
            - { pkg: google.golang.org/grpc, desc: programs without gRPC must not link it }
            - { pkg: github.com/valkey-io, desc: no store on the call path }
            - { pkg: github.com/otelsearch/otelsearch/exporter, desc: no store on the call path }
            - { pkg: github.com/otelsearch/otelsearch/gate, desc: no store on the call path }
            - { pkg: github.com/otelsearch/otelsearch/stats, desc: no store on the call path }
            - { pkg: github.com/otelsearch/otelsearch/internal/store, desc: no store on the call path }
        gate:
          files: ["${config-path}/gate/*.go", "!$test"]
          deny:
            - { pkg: go.opentelemetry.io/otel/sdk, desc: the OTel API is enough here }
            - { pkg: github.com/otelsearch/otelsearch/stats, desc: the gate judges calls and not stored stats }
        storage:
          files:
            - ${config-path}/stats/*.go
            - "**/internal/follower/*.go"
            - "**/internal/gatestore/*.go"
            - "**/internal/store/*.go"
            - "**/internal/valkeyconn/*.go"
            - "**/internal/writer/*.go"
            - "!$test"
          deny:
            - { pkg: go.opentelemetry.io, desc: storage knows neither metricdata nor pdata }
            - { pkg: github.com/otelsearch/otelsearch/exporter, desc: imports point towards storage }
            - { pkg: github.com/otelsearch/otelsearch/quality, desc: imports point towards storage }
            - { pkg: github.com/otelsearch/otelsearch/watch, desc: imports point towards storage }
        quality:
          list-mode: strict
          files: ["${config-path}/quality/*.go", "!$test"]
          allow:
            - $gostd
            - golang.org/x/sync
            - github.com/otelsearch/otelsearch/engine$
            - github.com/otelsearch/otelsearch/internal/printable$
            - github.com/otelsearch/otelsearch/quality/internal
            - github.com/otelsearch/otelsearch/stats$

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/otelsearch/otelsearch]
