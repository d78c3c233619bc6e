# Needs Settings > Pages > Source set to "GitHub Actions".
name: Dashboard

on:
  push:
    branches: [main]
  # GitHub drops a cache after a week without use, and the benchmarks' history is in one.
  schedule:
    - cron: "43 6 * * 1,4"
  workflow_dispatch:

permissions:
  contents: read

concurrency: pages

jobs:
  report:
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 150
    env:
      SPMDCHECK_REQUIRE_TORCH: 1
    defaults:
      run:
        shell: bash
    steps:
      - run: apt-get update -qq && apt-get install -y -qq git make zstd
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/ccache
            ~/.cache/spmdcheck
          key: pages-build-${{ hashFiles('Makefile', 'scripts/python-env', '**/CMakeLists.txt') }}
          restore-keys: pages-build-
      - uses: actions/cache@v4
        with:
          path: |
            .spmdcheck/history
            .spmdcheck/corpus
          key: pages-history-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: pages-history-
      - name: Build
        run: |
          git config --global --add safe.directory "$PWD"
          make configure-python build
          cmake --build --preset release --target spmdcheck_python
      - name: Gather results
        run: |
          PATH="$PWD/build/release:$(scripts/python-env):$PATH"
          export PYTHONPATH="$PWD/build/release/python"
          mkdir -p .spmdcheck
          # Status 1 is a finding, which is what the page is for. After any other failure the file is left as it is,
          # so that the page names it.
          gather() {
            "${@:2}" --json > ".spmdcheck/$1.json" || [ $? -eq 1 ] || echo "::warning::$1 did not finish"
          }
          gather gate spmdcheck gate rules/catalog
          gather kernels spmdcheck kernels
          gather kernels-cpu spmdcheck kernels --backend cpu
          gather fuzz spmdcheck fuzz --time 10m --seed "$GITHUB_RUN_ID"
          gather mutate spmdcheck mutate
          gather audit python -m spmdcheck audit torch --time 10m
          gather audit-jax python -m spmdcheck audit jax --time 10m
          gather bench spmdcheck bench --vs torch
      - run: build/release/spmdcheck report --output site/index.html --title "$GITHUB_REPOSITORY at ${GITHUB_SHA:0:7}"
      - uses: actions/upload-pages-artifact@v3
        with:
          path: site

  publish:
    needs: report
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v4
