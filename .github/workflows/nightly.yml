name: Nightly

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: nightly

jobs:
  test:
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 90
    steps:
      - run: apt-get update -qq && apt-get install -y -qq git make
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$PWD" && SPMDCHECK_REQUIRE_TORCH=1 make test-nightly

  fuzz:
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 330
    steps:
      - run: apt-get update -qq && apt-get install -y -qq git make zstd
      - uses: actions/checkout@v4
      - uses: actions/cache/restore@v4
        with:
          path: |
            .spmdcheck/corpus
            ~/.cache/ccache
          key: corpus-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: corpus-
      - run: make build
      - run: build/release/spmdcheck fuzz --time 4h --seed "$GITHUB_RUN_ID" --json --junit fuzz.xml > fuzz.json
      # A night with findings fails, and its corpus is the one most worth keeping.
      - if: always()
        uses: actions/cache/save@v4
        with:
          path: |
            .spmdcheck/corpus
            ~/.cache/ccache
          key: corpus-${{ github.run_id }}-${{ github.run_attempt }}
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: findings
          include-hidden-files: true
          path: |
            fuzz.json
            fuzz.xml
            .spmdcheck/failures
            .spmdcheck/corpus/findings
