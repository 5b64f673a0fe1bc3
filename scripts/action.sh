#!/usr/bin/env bash
# The one step of action.yml. Its inputs come as variables, so that none is ever read as a command.
set -euo pipefail

if [[ -z $INPUT_PATH || -z $INPUT_BASE ]]; then
  echo "set the input path. Set base too, unless the event is a pull request, a merge group or a push" >&2
  exit 2
fi
if ! command -v storage-migrator > /dev/null; then
  cargo install --quiet --locked --path "$GITHUB_ACTION_PATH" --root "$RUNNER_TEMP/storage-migrator"
  PATH=$RUNNER_TEMP/storage-migrator/bin:$PATH
fi

base=$INPUT_BASE
if ! git rev-parse --quiet --verify --end-of-options "$base^{commit}" > /dev/null; then
  git fetch --quiet --no-tags --depth 1 --end-of-options origin "$base"
  base=$(git rev-parse FETCH_HEAD)
fi

flag=--kustomize
[[ ! -f $INPUT_PATH/Chart.yaml ]] || flag=--chart
check=(storage-migrator check "--from-ref=$base" "$flag=$INPUT_PATH")
[[ $INPUT_STRICT == false ]] || check+=(--strict)
while read -r finding; do
  [[ -z $finding ]] || check+=("--ignore=$finding")
done <<< "$INPUT_IGNORE"

if [[ -n $INPUT_SARIF_FILE ]]; then
  "${check[@]}" --output sarif > "$INPUT_SARIF_FILE" || [[ $? == 1 ]]
fi
"${check[@]}" --output markdown | tee -a "$GITHUB_STEP_SUMMARY"
