#!/usr/bin/env bash
# dist-image.sh FOLDER NAME: has buildah make the manifest list NAME, with an image for each Linux archive in FOLDER.
# So the image holds the very binary that is released, and no architecture is emulated.
set -euo pipefail
shopt -s failglob
root=$(cd "$(dirname "$0")/.." && pwd)
folder=${1:?usage: dist-image.sh FOLDER NAME}
name=${2:?usage: dist-image.sh FOLDER NAME}
version=$("$root/scripts/version.sh")

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# The unpacked archive stands in for the Dockerfile's build stage.
sed -n '/^FROM scratch/,$p' "$root/Dockerfile" >"$work/Dockerfile"

buildah manifest create "$name"
for archive in "$folder/storage-migrator-$version"-linux-*.tar.gz; do
  arch=${archive##*-}
  tar -xzf "$archive" -C "$work"
  buildah build --platform "linux/${arch%.tar.gz}" --manifest "$name" --build-context "build=$work" \
    --label "org.opencontainers.image.version=$version" "$work"
done
