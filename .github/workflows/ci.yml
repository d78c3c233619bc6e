name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    # Warnings are errors here, so the compiler is pinned.
    container: debian:12
    timeout-minutes: 60
    steps:
      - run: apt-get update -qq && apt-get install -y -qq git zstd
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/ccache
            ~/.cache/spmdcheck
          # An entry for each commit would soon evict the nightly corpus.
          key: ci-${{ hashFiles('Makefile', 'scripts/python-env', '**/CMakeLists.txt') }}
          restore-keys: ci-
      - run: git config --global --add safe.directory "$PWD" && bash .ci/run

  action:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - id: gate
        uses: ./
        with:
          paths: rules/catalog
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: gate
          path: ${{ steps.gate.outputs.junit }}
