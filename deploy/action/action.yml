name: Install Amend
description: Puts the amend command of a release on the PATH.
inputs:
  version:
    description: The release, such as v1.2.3. The default is the tag by which this action was named.
    default: ""
runs:
  using: composite
  steps:
    - shell: bash
      env:
        VERSION: ${{ inputs.version || github.action_ref }}
        RELEASES: ${{ github.server_url }}/${{ github.action_repository }}/releases/download
      run: bash "$GITHUB_ACTION_PATH/install.sh"
