name: storage-migrator check
description: Fails a pull request whose change of CRDs, charts or HelmReleases would delete data or be refused.
inputs:
  path:
    description: The folder that one cluster applies, or a chart.
    required: true
  base:
    description: The commit or branch to compare with. It is fetched from origin if the checkout lacks it.
    default: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || github.event.before }}
  strict:
    description: Whether a warning fails the step too. With no cluster to ask, a removed field is only a warning.
    default: "true"
  ignore:
    description: Findings that do not fail the step, as CODE or CODE=RESOURCE, one a line.
    default: ""
  sarif-file:
    description: Where to write the findings as SARIF too, for code scanning.
    default: ""
runs:
  using: composite
  steps:
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action.sh"'
      env:
        INPUT_PATH: ${{ inputs.path }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_STRICT: ${{ inputs.strict }}
        INPUT_IGNORE: ${{ inputs.ignore }}
        INPUT_SARIF_FILE: ${{ inputs.sarif-file }}
