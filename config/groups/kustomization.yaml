# Migrates and guards the group example.com. Copy this folder, and put your groups in its place in all three files.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../observe
  - rbac.yaml
  - policy.yaml # Remove this line below Kubernetes 1.30.
components: [../guard]
patches:
  - target: {kind: Deployment, name: storage-migrator}
    patch: |
      - {op: test, path: /spec/template/spec/containers/0/args/1, value: "--api-groups="}
      - {op: replace, path: /spec/template/spec/containers/0/args/1, value: "--api-groups=example.com"}
