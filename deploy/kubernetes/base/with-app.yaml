# A patch to the six services and the operator.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      shareProcessNamespace: true # The pod's first process then collects the exits of tools' and MCP servers' processes.
      securityContext: {runAsUser: 10001, runAsGroup: 10001}
      containers:
        - name: main
          image: threadline-app
          resources: # A process uses one core at most, so it has no limit on CPU, which would only delay its heartbeats.
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
