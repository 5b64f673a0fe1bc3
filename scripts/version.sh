#!/usr/bin/env bash
# Prints the crate's version, which is also that of the chart, the image and the release.
set -euo pipefail
cd "$(dirname "$0")/.."

grep -m 1 '^version = ' Cargo.toml | cut -d '"' -f 2
