#!/usr/bin/env bash
# Gives a throwaway cluster the history that the guides start from. The folder cluster/ stands for the Git repository.
set -euo pipefail

mkdir -p cluster
cp widgets.yaml cluster/

# The Widgets were created under release 1.0.
kubectl apply --server-side -f releases/1.0.yaml
kubectl wait --for=condition=Established crd/widgets.example.com
kubectl apply --server-side -f cluster/

# The operator made a ConfigMap for one of them.
uid=$(kubectl get widget small -o jsonpath='{.metadata.uid}')
kubectl create -f - <<END
apiVersion: v1
kind: ConfigMap
metadata:
  name: small-settings
  ownerReferences: [{apiVersion: example.com/v1alpha1, kind: Widget, name: small, uid: "$uid"}]
END

# Then came release 2.0.
cp releases/2.0.yaml cluster/crds.yaml
kubectl apply --server-side -f cluster/crds.yaml
