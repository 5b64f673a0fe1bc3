# Observes only. ../default and ../groups add the right to migrate and to guard.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespace.yaml, ../crd, ../rbac, ../manager]
