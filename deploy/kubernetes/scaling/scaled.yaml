# Each gets its query's value over `threshold` replicas, or more if they average 0.6 of a core.
# The projector and memory are left at two: every projector reads the whole log, and memory's work is in Postgres.
---
# The inbox's lag: commands that wait, and threads in hand.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: agent}
spec:
  scaleTargetRef: {name: agent}
  minReplicaCount: 2
  maxReplicaCount: 8
  triggers:
    - type: prometheus
      metadata:
        query: max(threadline_inbox_commands{namespace="threadline"})
        threshold: "1000"
    - type: cpu
      metricType: AverageValue
      metadata: {value: 600m}
---
# Model calls in hand, or waiting for a slot.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: llm}
spec:
  scaleTargetRef: {name: llm}
  minReplicaCount: 2
  maxReplicaCount: 8
  triggers:
    - type: prometheus
      metadata:
        query: >-
          sum(threadline_slots_in_use{namespace="threadline", pod=~"llm-.*"})
          + sum(threadline_calls_awaiting_slot{namespace="threadline", pod=~"llm-.*"})
        threshold: "1000"
    - type: cpu
      metricType: AverageValue
      metadata: {value: 600m}
---
# Tool calls in hand, or waiting for a slot.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: tools}
spec:
  scaleTargetRef: {name: tools}
  minReplicaCount: 2
  maxReplicaCount: 8
  triggers:
    - type: prometheus
      metadata:
        query: >-
          sum(threadline_slots_in_use{namespace="threadline", pod=~"tools-.*"})
          + sum(threadline_calls_awaiting_slot{namespace="threadline", pod=~"tools-.*"})
        threshold: "1000"
    - type: cpu
      metricType: AverageValue
      metadata: {value: 600m}
---
# Requests and streams that are open.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: gateway}
spec:
  scaleTargetRef: {name: gateway}
  minReplicaCount: 2
  maxReplicaCount: 8
  triggers:
    - type: prometheus
      metadata:
        query: sum(threadline_gateway_open_requests{namespace="threadline"})
        threshold: "4000"
    - type: cpu
      metricType: AverageValue
      metadata: {value: 600m}
