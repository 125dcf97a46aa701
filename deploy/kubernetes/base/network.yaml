# Who may connect to NATS and Postgres. Neither has TLS here, and pods of other namespaces have no business with them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: nats}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: nats}
  ingress:
    - from: [{podSelector: {}}]
      ports: [{port: clients}]
    - from: [{podSelector: {matchLabels: {app.kubernetes.io/name: nats}}}]
      ports: [{port: routes}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: postgres}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: postgres}
  ingress:
    - from:
        - podSelector:
            matchExpressions: [{key: app.kubernetes.io/name, operator: In, values: [memory, projector, gateway, operator]}]
      ports: [{port: sql}]
