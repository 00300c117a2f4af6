name: heldout
description: Find data leakage in machine learning scripts and notebooks
branding:
  icon: droplet
  color: red

inputs:
  paths:
    description: The files or directories to check, one a line
    default: "."
  args:
    description: Further flags for `heldout check`, separated by spaces
    default: ""
  sarif-file:
    description: Where to write a SARIF report as well
    default: ""
  python-version:
    description: The Python that runs heldout, 3.14 or later. It must understand your code's syntax
    default: "3.15"

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    - name: Install heldout
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv --clear "$RUNNER_TEMP/heldout"
        scripts="$RUNNER_TEMP/heldout/bin"
        [ -d "$scripts" ] || scripts="$RUNNER_TEMP/heldout/Scripts"
        "$scripts/python" -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"

    - name: Check
      shell: bash
      # Inputs arrive as variables, so that the shell never reads them as code.
      env:
        PATHS: ${{ inputs.paths }}
        ARGS: ${{ inputs.args }}
        SARIF_FILE: ${{ inputs.sarif-file }}
        HELDOUT_CACHE_DIR: ${{ runner.temp }}/heldout-cache
      run: |
        scripts="$RUNNER_TEMP/heldout/bin"
        [ -d "$scripts" ] || scripts="$RUNNER_TEMP/heldout/Scripts"
        read -r -d '' -a args <<< "$ARGS" || true
        IFS=$'\n' read -r -d '' -a paths <<< "$PATHS" || true
        check() { "$scripts/heldout" check "${args[@]}" "$@" -- "${paths[@]}"; }

        status=0
        check --output-format github || status=$?
        check --exit-zero --output-format markdown --output-file "$RUNNER_TEMP/heldout.md"
        cat "$RUNNER_TEMP/heldout.md" >> "$GITHUB_STEP_SUMMARY"
        if [ -n "$SARIF_FILE" ]; then
          check --exit-zero --output-format sarif --output-file "$SARIF_FILE"
        fi
        exit "$status"
