name: spmdcheck gate
description: Fails if a sharding rule is wrong, and shows a counterexample and a fix on its line.
branding:
  icon: check-circle
  color: green

inputs:
  paths:
    description: Rule files, claim files or folders, one a line.
    required: true
  known:
    description: A file of accepted failures.
    default: ""
  plugins:
    description: Libraries with your own ops, one a line.
    default: ""
  options:
    description: More flags for `spmdcheck gate`, separated by spaces.
    default: ""
  program:
    description: A spmdcheck that is already built or installed.
    default: ""
  wheel:
    description: >-
      The path or URL of a wheel to install. By default it is the one released with this version of the action.
      A version that has none is built, which needs Debian or Ubuntu.
    default: ""

outputs:
  junit:
    description: The path of the JUnit report.
    value: ${{ steps.gate.outputs.junit }}
  markdown:
    description: The path of the Markdown summary.
    value: ${{ steps.gate.outputs.markdown }}

runs:
  using: composite
  steps:
    # An entry for each of your commits would evict your other caches.
    - id: source
      shell: bash
      run: echo "hash=$(find "$GITHUB_ACTION_PATH/" -name '*.cpp' -print0 -o -name '*.h' -print0 | sort -z | xargs -0 cat | sha256sum | cut -c1-16)" >>"$GITHUB_OUTPUT"
    - if: inputs.program == '' && inputs.wheel == ''
      uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/spmdcheck-ccache
        key: spmdcheck-${{ runner.os }}-${{ runner.arch }}-${{ steps.source.outputs.hash }}
        restore-keys: spmdcheck-${{ runner.os }}-${{ runner.arch }}-
    - id: gate
      shell: bash
      # Inputs go through the environment, so that no shell reads them as code.
      env:
        GATE_PATHS: ${{ inputs.paths }}
        GATE_KNOWN: ${{ inputs.known }}
        GATE_PLUGINS: ${{ inputs.plugins }}
        GATE_OPTIONS: ${{ inputs.options }}
        GATE_PROGRAM: ${{ inputs.program }}
        GATE_WHEEL: ${{ inputs.wheel }}
        GATE_REPOSITORY: ${{ github.action_repository }}
        GATE_REF: ${{ github.action_ref }}
        GH_TOKEN: ${{ github.token }}
      run: bash "$GITHUB_ACTION_PATH/scripts/gate-action"
