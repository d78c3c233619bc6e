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
    description: A spmdcheck that is already built. Without it, this version is built, which needs Debian or Ubuntu.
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
    - if: inputs.program == ''
      uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/spmdcheck-ccache
        key: spmdcheck-${{ runner.os }}-${{ runner.arch }}-${{ github.sha }}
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
      run: bash "$GITHUB_ACTION_PATH/scripts/gate-action"
