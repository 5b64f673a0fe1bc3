#!/usr/bin/env bash
# Builds the release binary for this machine, and writes its archive into dist/. On Linux the binary is static.
set -euo pipefail
cd "$(dirname "$0")/.."

case "$(uname -sm)" in
  "Linux x86_64") target=x86_64-unknown-linux-gnu platform=linux-amd64 ;;
  "Linux aarch64") target=aarch64-unknown-linux-gnu platform=linux-arm64 ;;
  "Darwin x86_64") target=x86_64-apple-darwin platform=darwin-amd64 ;;
  "Darwin arm64") target=aarch64-apple-darwin platform=darwin-arm64 ;;
  *)
    echo "dist-binary.sh: no release is built for $(uname -sm): use cargo install" >&2
    exit 1
    ;;
esac

if [[ $platform == linux-* ]]; then
  # With --target, the flag spares build scripts and macros, which cannot be static.
  export RUSTFLAGS="-C target-feature=+crt-static"
  owner=(--owner=0 --group=0)
else
  # Otherwise tar adds a ._ file for each file's attributes.
  export COPYFILE_DISABLE=1
  owner=(--uid 0 --gid 0)
fi

# Otherwise the build would link an aws-lc that this machine happens to have, and the user's does not.
export AWS_LC_SYS_USE_SYSTEM=0

cargo build --release --locked --target "$target" --bin storage-migrator

mkdir -p dist
tar -czf "dist/storage-migrator-$(scripts/version.sh)-$platform.tar.gz" "${owner[@]}" --numeric-owner \
  LICENSE -C "${CARGO_TARGET_DIR:-target}/$target/release" storage-migrator
