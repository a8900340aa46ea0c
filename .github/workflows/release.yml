name: Release
on:
  push: {tags: ["v*"]}
permissions: {contents: write}
jobs:
  release:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with: {fetch-depth: 0}
      - uses: actions/setup-go@v6
        with: {go-version: "1.26", cache-dependency-path: "**/go.sum"}
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run
      - run: sudo apt-get install -y gcc-aarch64-linux-gnu
      - run: make dist
      - run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
