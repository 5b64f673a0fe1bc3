#!/usr/bin/env bash
# test-cluster.sh CONTEXT: on a throwaway kind cluster, installs the chart and sees its pod migrate a CRD.
# It needs docker and kind, and leaves what it installed for you to look at.
set -euo pipefail
cd "$(dirname "$0")/.."

context=${1:-}
if [[ $context != kind-?* ]]; then
  echo "test-cluster.sh: name the context of a throwaway kind cluster: make test-cluster KIND_CONTEXT=kind-NAME" >&2
  exit 2
fi

kubectl=("$(scripts/tools.sh)/kubectl" --context "$context")
helm=("$(scripts/tools.sh helm4)/helm" --kube-context "$context")
namespace=smoke
group=smoke.example.com

# apply_crd STORAGE_VERSION [OTHER_VERSION]
apply_crd() {
  local version storage=true
  {
    cat <<EOF
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.$group}
spec:
  group: $group
  scope: Cluster
  names: {kind: Widget, plural: widgets}
  versions:
EOF
    for version; do
      cat <<EOF
    - name: $version
      served: true
      storage: $storage
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
EOF
      storage=false
    done
  } | "${kubectl[@]}" apply --server-side -f -
}

# apply_widget VERSION
apply_widget() {
  "${kubectl[@]}" apply --server-side -f - <<EOF
apiVersion: $group/$1
kind: Widget
metadata: {name: one}
spec: {size: 1}
EOF
}

describe_failure() {
  "${kubectl[@]}" describe pods,storagemigrations --namespace "$namespace" || true
  "${kubectl[@]}" logs deployment/storage-migrator --namespace "$namespace" || true
}

docker build --tag storage-migrator:smoke .
kind load docker-image storage-migrator:smoke --name "${context#kind-}"

trap '[[ $? -eq 0 ]] || describe_failure' EXIT
"${kubectl[@]}" create namespace "$namespace"
"${kubectl[@]}" label namespace "$namespace" pod-security.kubernetes.io/enforce=restricted
"${helm[@]}" install storage-migrator charts/storage-migrator --namespace "$namespace" --wait --timeout 3m \
  --set "image.tag=smoke,image.pullPolicy=Never,apiGroups={$group},soak=0s,settle=5s"

apply_crd v1alpha1
"${kubectl[@]}" wait "crd/widgets.$group" --for=condition=Established
apply_widget v1alpha1
apply_crd v1 v1alpha1
"${kubectl[@]}" wait "crd/widgets.$group" --for='jsonpath={.status.storedVersions[0]}=v1' --timeout 2m

# The read fails if the object is still stored at v1alpha1, and the apply fails if a field owner still names it.
apply_crd v1
"${kubectl[@]}" get "widgets.v1.$group" one
apply_widget v1
echo "test-cluster.sh: the pod migrated the CRD"
