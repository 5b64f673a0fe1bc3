# docs/contributing.md lists the variables and the secret that this takes.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"
  REGISTRY: ${{ vars.REGISTRY }}

jobs:
  verify:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check that the tag is the crate's version
        run: diff <(echo "$GITHUB_REF_NAME") <(echo "v$(scripts/version.sh)")
      - name: Check that a registry is named
        run: |
          if [[ ! $REGISTRY =~ ^[a-z0-9.:-]+(/[a-z0-9._-]+)+$ ]]; then
            echo "::error::Set the repository variable REGISTRY to HOST/PATH, in lower case"
            exit 1
          fi

  binary:
    needs: verify
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Build
        run: scripts/dist-binary.sh
      - name: See that it starts
        run: tar -xzf dist/*.tar.gz -C "$RUNNER_TEMP" && "$RUNNER_TEMP/storage-migrator" --version
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist/
          if-no-files-found: error

  publish:
    needs: binary
    runs-on: ubuntu-24.04
    permissions:
      attestations: write
      contents: write
      id-token: write
    env:
      IMAGE: ${{ vars.REGISTRY }}/storage-migrator
      CHARTS: ${{ vars.REGISTRY }}/charts
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Build the chart, the krew manifest, the SBOM, the checksums and the image
        run: |
          project=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY
          DIST_URL=$project/releases/download/$GITHUB_REF_NAME DIST_DOCS=$project/blob/$GITHUB_REF_NAME/docs \
            DIST_IMAGE=$IMAGE scripts/dist-bundle.sh dist
          scripts/dist-image.sh dist release
      - name: Log in
        # buildah, Helm and the attestations all read Docker's credentials.
        run: docker login "${REGISTRY%%/*}" --username "$LOGIN" --password-stdin <<<"$PASSWORD"
        env:
          LOGIN: ${{ vars.REGISTRY_USER || github.actor }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
      - name: Push the image and the chart
        id: push
        shell: bash
        run: |
          version=$(scripts/version.sh)
          buildah manifest push --all --digestfile "$RUNNER_TEMP/digest" release "docker://$IMAGE:$version"
          "$(scripts/tools.sh helm3)/helm" push "dist/storage-migrator-$version.tgz" "oci://$CHARTS" 2>&1 |
            tee "$RUNNER_TEMP/pushed"
          {
            echo "version=$version"
            echo "image=$(<"$RUNNER_TEMP/digest")"
            echo "chart=$(sed -n 's/^Digest: //p' "$RUNNER_TEMP/pushed")"
          } >>"$GITHUB_OUTPUT"
      - name: Attest the files' provenance
        uses: actions/attest-build-provenance@v3
        with:
          subject-checksums: dist/SHA256SUMS
      - name: Attest the image's provenance
        uses: actions/attest-build-provenance@v3
        with:
          subject-name: ${{ env.IMAGE }}
          subject-digest: ${{ steps.push.outputs.image }}
          push-to-registry: true
      - name: Attest the image's SBOM
        uses: actions/attest-sbom@v3
        with:
          subject-name: ${{ env.IMAGE }}
          subject-digest: ${{ steps.push.outputs.image }}
          sbom-path: dist/storage-migrator-${{ steps.push.outputs.version }}.spdx.json
          push-to-registry: true
      - name: Attest the chart's provenance
        uses: actions/attest-build-provenance@v3
        with:
          subject-name: ${{ env.CHARTS }}/storage-migrator
          subject-digest: ${{ steps.push.outputs.chart }}
          push-to-registry: true
      - name: Publish the release
        # Last, so that a release never names an image or a chart that is missing.
        run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
