name: Set up Coxa
description: Installs Coxa and a HIP compiler, so that the job's later steps build and run HIP code with no GPU
inputs:
  wheel:
    description: The path or URL of Coxa's wheel. With none, it is built from this action's source, once, and cached
    default: ""
  options:
    description: Options for `coxa env`, such as `--gfx gfx1100 --strict`
    default: ""
  compiler:
    description: Whether to install the distribution's hipcc, if there is no hipcc on the path
    default: "true"
  cache:
    description: Whether to keep compiled kernels between runs
    default: "true"
outputs:
  wheel:
    description: The wheel's path, for `pip install` if the job wants `pytest --coxa`
    value: ${{ steps.install.outputs.wheel }}
runs:
  using: composite
  steps:
    - id: source
      if: inputs.wheel == ''
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action" hash'
    - if: inputs.wheel == ''
      uses: actions/cache@v4
      with:
        path: ~/.cache/coxa-action/built
        key: coxa-wheel-${{ steps.source.outputs.hash }}
    - id: install
      shell: bash
      env:
        WHEEL: ${{ inputs.wheel }}
        COMPILER: ${{ inputs.compiler }}
        OPTIONS: ${{ inputs.options }}
      run: '"$GITHUB_ACTION_PATH/scripts/action" install'
    # A cache cannot be changed, so each run saves its own and starts from the latest.
    - if: inputs.cache == 'true'
      uses: actions/cache@v4
      with:
        path: ~/.cache/coxa/kernels
        key: coxa-kernels-${{ steps.install.outputs.key }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: coxa-kernels-${{ steps.install.outputs.key }}-
