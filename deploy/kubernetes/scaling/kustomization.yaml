apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [scaled.yaml]

patches:
  # Else every apply would put the count back to two.
  - target: {kind: Deployment, name: agent|llm|tools|gateway}
    patch: '[{"op": "remove", "path": "/spec/replicas"}]'
  - target: {kind: ScaledObject}
    patch: |
      - op: add
        path: /spec/triggers/0/metadata/serverAddress
        value: http://prometheus-operated.monitoring:9090
      # Else a metric that cannot be read counts as 0, and an outage scales everything down.
      - op: add
        path: /spec/triggers/0/metadata/ignoreNullValues
        value: "false"
