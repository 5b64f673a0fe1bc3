#!/usr/bin/env bash
# dist-bundle.sh FOLDER: adds the chart, a krew manifest, an SBOM and checksums to the archives of dist-binary.sh.
#
#   DIST_URL    the address that the folder will be served from; without it, the krew manifest names the folder itself
#   DIST_IMAGE  the image's repository, which becomes the chart's default
#   DIST_DOCS   the address of docs/, which the chart's alerts link to
set -euo pipefail
shopt -s nullglob
root=$(cd "$(dirname "$0")/.." && pwd)
cd "${1:?usage: dist-bundle.sh FOLDER}"

die() {
  echo "dist-bundle.sh: $*" >&2
  exit 1
}

url=${DIST_URL:-file://$PWD}
image=${DIST_IMAGE:-storage-migrator}
docs=${DIST_DOCS:-docs}
[[ $url =~ ^(https?|file)://[^[:cntrl:]]+$ ]] || die "DIST_URL must be an http, https or file URL"
[[ $image =~ ^[a-z0-9][a-z0-9._:/-]*$ ]] || die "DIST_IMAGE must be an image's repository, in lower case"
[[ $docs =~ ^[[:alnum:]][[:alnum:]_:/.~%+@-]*$ ]] || die "DIST_DOCS must be a URL with no query or fragment"

version=$("$root/scripts/version.sh")
helm=$("$root/scripts/tools.sh" helm3)/helm
syft=$("$root/scripts/tools.sh" syft)/syft
archives=("storage-migrator-$version"-*.tar.gz)
[[ ${#archives[@]} -gt 0 ]] || die "$PWD holds no archive of version $version: run dist-binary.sh first"

chart=$(mktemp -d)
trap 'rm -rf "$chart"' EXIT
cp -R "$root/charts/storage-migrator/." "$chart"
sed -i -e "s|^  repository: .*|  repository: $image|" -e "s|^  docsUrl: .*|  docsUrl: $docs|" "$chart/values.yaml"
"$helm" package "$chart" --version "$version" --app-version "$version"

cat >storage-migrator.yaml <<EOF
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: storage-migrator
spec:
  version: v$version
  shortDescription: Make it safe to drop an old CRD version
  description: |
    Rewrites stored objects at their storage version, repairs field owners
    that name the old one, and trims status.storedVersions. Checks an
    operator's release against the cluster before an upgrade.
  platforms:
EOF
for archive in "${archives[@]}"; do
  platform=${archive#"storage-migrator-$version-"}
  platform=${platform%.tar.gz}
  checksum=$(sha256sum "$archive")
  uri=${url%/}/$archive
  cat >>storage-migrator.yaml <<EOF
    - selector:
        matchLabels: {os: ${platform%-*}, arch: ${platform#*-}}
      uri: '${uri//\'/\'\'}'
      sha256: "${checksum%% *}"
      bin: storage-migrator
EOF
done

# From the lock file, so it also lists what only the tests use.
SYFT_CHECK_FOR_APP_UPDATE=false "$syft" scan "file:$root/Cargo.lock" --quiet --source-name storage-migrator \
  --source-version "$version" --output "spdx-json=storage-migrator-$version.spdx.json"

sha256sum storage-migrator* | tee SHA256SUMS
