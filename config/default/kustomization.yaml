# Migrates and guards every custom resource.
#
# This takes Kubernetes 1.30 or later. Do not apply it to an older cluster: that would refuse the admission policies, and
# leave the controller's account free to give itself any right. Use ../groups there.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../observe, rbac.yaml, policy.yaml]
components: [../guard]
patches:
  - target: {kind: Deployment, name: storage-migrator}
    patch: |
      - {op: test, path: /spec/template/spec/containers/0/args/1, value: "--api-groups="}
      - {op: replace, path: /spec/template/spec/containers/0/args/1, value: "--api-groups=custom"}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--manage-role=storage-migrator-custom"}
