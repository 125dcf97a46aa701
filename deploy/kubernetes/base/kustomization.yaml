apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespace.yaml, nats.yaml, postgres.yaml, services.yaml, budgets.yaml, network.yaml]

patches:
  - path: confined.yaml
    target: {kind: Deployment|StatefulSet}
  - path: with-app.yaml
    target: {kind: Deployment}
  - path: serving.yaml
    target: {kind: Deployment, name: agent|llm|tools|memory|projector|gateway}

configMapGenerator:
  - name: settings
    literals:
      - THREADLINE_STREAM_REPLICAS=3
      - THREADLINE_DRAIN_SECONDS=30
      - THREADLINE_LOG_FORMAT=json
      - THREADLINE_METRICS_HOST=0.0.0.0
      - THREADLINE_METRICS_PORT=9464
      - HOME=/tmp # The only folder that may be written.
