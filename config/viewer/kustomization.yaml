# Read-only rights for `status` and `check`. Copy this folder, and name your API groups in role.yaml.
# helm.yaml is left out on purpose: read it before you apply it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [role.yaml]
