version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, nilerr, nolintlint, revive, unconvert, usestdlibvars, wastedassign]
  settings:
    errcheck:
      exclude-functions:
        # NVML's status is an error type even for success. These two act on it themselves.
        - (*github.com/gputl/gputl/collector/nvidia.device).do
        - (*github.com/gputl/gputl/collector/nvidia.device).call
        # These two cannot fail.
        - (*github.com/gputl/gputl/registry.Registry).Close
        - (*github.com/gputl/gputl/collector/workload.Tracker).Close
    staticcheck:
      dot-import-whitelist: [github.com/gputl/gputl/internal/testkit]
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T"}]
        - name: error-strings
        - name: indent-error-flow
        - name: unused-parameter
        - name: var-naming
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/gputl/gputl]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
