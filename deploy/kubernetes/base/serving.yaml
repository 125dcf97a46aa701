# A patch to the six services.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/component: service}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      terminationGracePeriodSeconds: 45 # The gateway's preStop, THREADLINE_DRAIN_SECONDS, and time to close.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: service}
          matchLabelKeys: [app.kubernetes.io/name]
      containers:
        - name: main
          ports: [{name: metrics, containerPort: 9464}]
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 3
            failureThreshold: 90
          # Not the gateway's public /readyz, which fails on every gateway at once when another service is down.
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
          # Slow to give up, since a killed tools service leaves unknown outcomes.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 15
            timeoutSeconds: 3
            failureThreshold: 8
