apiVersion: v1
kind: Service
metadata: {name: nats}
spec:
  clusterIP: None
  publishNotReadyAddresses: true # No node is ready until they have found each other.
  selector: {app.kubernetes.io/name: nats}
  ports: [{name: clients, port: 4222}, {name: routes, port: 6222}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: nats}
spec:
  serviceName: nats
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: nats}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nats}
    spec:
      terminationGracePeriodSeconds: 45
      securityContext: {runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch}
      affinity:
        podAntiAffinity: # Two on one machine would lose the majority with it.
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: nats}
      containers:
        - name: main
          image: threadline-nats
          command: [nats-server, --config, /etc/nats/nats-cluster.conf, --store_dir, /data, --name, $(POD), --pid, /tmp/nats.pid]
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: GOMEMLIMIT, value: 1700MiB} # Go does not know of the limit below.
            - {name: AGENT, valueFrom: {secretKeyRef: {name: passwords, key: NATS_AGENT_PASSWORD}}}
            - {name: LLM, valueFrom: {secretKeyRef: {name: passwords, key: NATS_LLM_PASSWORD}}}
            - {name: TOOLS, valueFrom: {secretKeyRef: {name: passwords, key: NATS_TOOLS_PASSWORD}}}
            - {name: MEMORY, valueFrom: {secretKeyRef: {name: passwords, key: NATS_MEMORY_PASSWORD}}}
            - {name: PROJECTOR, valueFrom: {secretKeyRef: {name: passwords, key: NATS_PROJECTOR_PASSWORD}}}
            - {name: GATEWAY, valueFrom: {secretKeyRef: {name: passwords, key: NATS_GATEWAY_PASSWORD}}}
            - {name: CLIENT, valueFrom: {secretKeyRef: {name: passwords, key: NATS_CLIENT_PASSWORD}}}
            - {name: OPERATOR, valueFrom: {secretKeyRef: {name: passwords, key: NATS_OPERATOR_PASSWORD}}}
            - {name: ROUTE, valueFrom: {secretKeyRef: {name: passwords, key: NATS_ROUTE_PASSWORD}}}
            # NATS parses a value, so without the inner quotes a password that starts with a digit is a syntax error.
            - {name: NATS_AGENT_PASSWORD, value: "'$(AGENT)'"}
            - {name: NATS_LLM_PASSWORD, value: "'$(LLM)'"}
            - {name: NATS_TOOLS_PASSWORD, value: "'$(TOOLS)'"}
            - {name: NATS_MEMORY_PASSWORD, value: "'$(MEMORY)'"}
            - {name: NATS_PROJECTOR_PASSWORD, value: "'$(PROJECTOR)'"}
            - {name: NATS_GATEWAY_PASSWORD, value: "'$(GATEWAY)'"}
            - {name: NATS_CLIENT_PASSWORD, value: "'$(CLIENT)'"}
            - {name: NATS_OPERATOR_PASSWORD, value: "'$(OPERATOR)'"}
            - {name: NATS_ROUTE_PASSWORD, value: "'$(ROUTE)'"}
            - name: NATS_ROUTES
              value: >-
                ['nats://route:$(ROUTE)@nats-0.nats:6222',
                'nats://route:$(ROUTE)@nats-1.nats:6222',
                'nats://route:$(ROUTE)@nats-2.nats:6222']
          ports: [{name: clients, containerPort: 4222}, {name: routes, containerPort: 6222}]
          volumeMounts: [{name: data, mountPath: /data}]
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          lifecycle:
            preStop:
              exec: {command: [nats-server, --signal, ldm=/tmp/nats.pid]}
          # The monitoring port asks for no password, so it is on loopback, where only a command can reach it.
          # This one passes once the node's streams have caught up, so a rollout leaves no stream with one copy.
          startupProbe:
            exec: {command: [wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 360
          readinessProbe:
            exec: {command: [wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz?js-server-only=true"]}
            periodSeconds: 10
            timeoutSeconds: 5
          livenessProbe:
            exec: {command: [wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz?js-enabled-only=true"]}
            periodSeconds: 30
            timeoutSeconds: 5
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
