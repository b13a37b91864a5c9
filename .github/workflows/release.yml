name: Release
on:
  push:
    tags: ["v*"]

permissions:
  contents: write
  packages: write

jobs:
  release:
    runs-on: ubuntu-latest
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with: {go-version-file: go.mod}
      - run: deploy/release.sh "$GITHUB_REF_NAME" dist
      - name: Sign the provider's checksums, as Terraform's registry wants
        env:
          KEY: ${{ secrets.PROVIDER_GPG_KEY }}
        if: env.KEY != ''
        run: |
          gpg --batch --import <<<"$KEY"
          gpg --batch --detach-sign dist/*_SHA256SUMS
      - name: Push the image
        run: |
          skopeo login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          skopeo copy --all "oci-archive:dist/amend_${GITHUB_REF_NAME#v}_image.tar" "docker://ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}"
      - run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
