name: Set up cuda-sim
description: Puts cuda-sim, which runs CUDA programs on the CPU, on the path of a Linux runner.

outputs:
  wheel:
    description: The wheel's path. Install it into a Python environment to get the pytest plugin.
    value: ${{ steps.install.outputs.wheel }}

runs:
  using: composite
  steps:
    - id: key
      shell: bash
      run: '"$GITHUB_ACTION_PATH/tools/packaging/action" key'
    - id: cache
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/cuda-sim/wheel
        key: ${{ steps.key.outputs.key }}
    - id: install
      shell: bash
      run: '"$GITHUB_ACTION_PATH/tools/packaging/action" install'
    # Saved now, so that a job whose tests fail does not compile again.
    - if: steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/cuda-sim/wheel
        key: ${{ steps.key.outputs.key }}
