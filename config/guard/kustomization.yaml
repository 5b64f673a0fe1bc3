# Turns the guard on.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [guard.yaml]
patches:
  - target: {kind: Deployment, name: storage-migrator}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--guard=deny"}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--guard-listen=0.0.0.0:9443"}
      - {op: add, path: /spec/template/spec/containers/0/ports/-, value: {name: guard, containerPort: 9443}}
  - target: {kind: Service, name: storage-migrator}
    patch: |
      - {op: add, path: /spec/ports/-, value: {name: guard, port: 9443, targetPort: guard}}
