# What is each one's own. The patches in kustomization.yaml add what they share.
apiVersion: apps/v1
kind: Deployment
metadata: {name: agent}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: agent}
    spec:
      containers:
        - name: main
          command: [threadline, serve, agent, /app]
          envFrom: [{configMapRef: {name: settings}}]
          env:
            - {name: NATS_PASSWORD, valueFrom: {secretKeyRef: {name: passwords, key: NATS_AGENT_PASSWORD}}}
            - name: THREADLINE_NATS_URL
              value: "nats://agent:$(NATS_PASSWORD)@nats-0.nats:4222,\
                nats://agent:$(NATS_PASSWORD)@nats-1.nats:4222,\
                nats://agent:$(NATS_PASSWORD)@nats-2.nats:4222"
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: llm}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: llm}
  template:
    metadata:
      labels: {app.kubernetes.io/name: llm}
    spec:
      containers:
        - name: main
          command: [threadline, serve, llm, /app]
          envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: llm}}]
          env:
            - {name: NATS_PASSWORD, valueFrom: {secretKeyRef: {name: passwords, key: NATS_LLM_PASSWORD}}}
            - name: THREADLINE_NATS_URL
              value: "nats://llm:$(NATS_PASSWORD)@nats-0.nats:4222,\
                nats://llm:$(NATS_PASSWORD)@nats-1.nats:4222,\
                nats://llm:$(NATS_PASSWORD)@nats-2.nats:4222"
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: tools}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: tools}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tools}
    spec:
      containers:
        - name: main
          command: [threadline, serve, tools, /app]
          envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: tools}}]
          env:
            - {name: NATS_PASSWORD, valueFrom: {secretKeyRef: {name: passwords, key: NATS_TOOLS_PASSWORD}}}
            - name: THREADLINE_NATS_URL
              value: "nats://tools:$(NATS_PASSWORD)@nats-0.nats:4222,\
                nats://tools:$(NATS_PASSWORD)@nats-1.nats:4222,\
                nats://tools:$(NATS_PASSWORD)@nats-2.nats:4222"
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: memory}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: memory}
  template:
    metadata:
      labels: {app.kubernetes.io/name: memory}
    spec:
      containers:
        - name: main
          command: [threadline, serve, memory, /app]
          envFrom: [{configMapRef: {name: settings}}]
          env:
            - {name: NATS_PASSWORD, valueFrom: {secretKeyRef: {name: passwords, key: NATS_MEMORY_PASSWORD}}}
            - name: THREADLINE_NATS_URL
              value: "nats://memory:$(NATS_PASSWORD)@nats-0.nats:4222,\
                nats://memory:$(NATS_PASSWORD)@nats-1.nats:4222,\
                nats://memory:$(NATS_PASSWORD)@nats-2.nats:4222"
            - {name: POSTGRES_PASSWORD, valueFrom: {secretKeyRef: {name: passwords, key: POSTGRES_PASSWORD}}}
            - {name: THREADLINE_DATABASE_URL, value: "postgresql://threadline:$(POSTGRES_PASSWORD)@postgres:5432/threadline"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: projector}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: projector}
  template:
    metadata:
      labels: {app.kubernetes.io/name: projector}
    spec:
      containers:
        - name: main
          command: [threadline, serve, projector, /app]
          envFrom: [{configMapRef: {name: settings}}]
          env:
            - {name: NATS_PASSWORD, valueFrom: {secretKeyRef: {name: passwords, key: NATS_PROJECTOR_PASSWORD}}}
            - name: THREADLINE_NATS_URL
              value: "nats://projector:$(NATS_PASSWORD)@nats-0.nats:4222,\
                nats://projector:$(NATS_PASSWORD)@nats-1.nats:4222,\
                nats://projector:$(NATS_PASSWORD)@nats-2.nats:4222"
            - {name: POSTGRES_PASSWORD, valueFrom: {secretKeyRef: {name: passwords, key: POSTGRES_PASSWORD}}}
            - {name: THREADLINE_DATABASE_URL, value: "postgresql://threadline:$(POSTGRES_PASSWORD)@postgres:5432/threadline"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: gateway}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: gateway}
    spec:
      containers:
        - name: main
          command: [threadline, serve, gateway, /app]
          envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: gateway}}]
          env:
            - {name: NATS_PASSWORD, valueFrom: {secretKeyRef: {name: passwords, key: NATS_GATEWAY_PASSWORD}}}
            - name: THREADLINE_NATS_URL
              value: "nats://gateway:$(NATS_PASSWORD)@nats-0.nats:4222,\
                nats://gateway:$(NATS_PASSWORD)@nats-1.nats:4222,\
                nats://gateway:$(NATS_PASSWORD)@nats-2.nats:4222"
            - {name: POSTGRES_PASSWORD, valueFrom: {secretKeyRef: {name: passwords, key: POSTGRES_PASSWORD}}}
            - {name: THREADLINE_DATABASE_URL, value: "postgresql://threadline:$(POSTGRES_PASSWORD)@postgres:5432/threadline"}
            - {name: THREADLINE_HOST, value: 0.0.0.0}
            - {name: THREADLINE_PORT, value: "8700"}
          ports: [{name: http, containerPort: 8700}]
          lifecycle: # Requests still arrive until every node has heard that the pod is going.
            preStop: {sleep: {seconds: 5}}
---
apiVersion: v1
kind: Service
metadata: {name: gateway}
spec:
  selector: {app.kubernetes.io/name: gateway}
  ports: [{name: http, port: 8700, targetPort: http}]
---
# Not a service: kubectl exec deploy/operator -- threadline erase ...
apiVersion: apps/v1
kind: Deployment
metadata: {name: operator}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: operator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: operator}
    spec:
      containers:
        - name: main
          command: [sleep, infinity]
          envFrom: [{configMapRef: {name: settings}}]
          env:
            - {name: NATS_PASSWORD, valueFrom: {secretKeyRef: {name: passwords, key: NATS_OPERATOR_PASSWORD}}}
            - name: THREADLINE_NATS_URL
              value: "nats://operator:$(NATS_PASSWORD)@nats-0.nats:4222,\
                nats://operator:$(NATS_PASSWORD)@nats-1.nats:4222,\
                nats://operator:$(NATS_PASSWORD)@nats-2.nats:4222"
            - {name: POSTGRES_PASSWORD, valueFrom: {secretKeyRef: {name: passwords, key: POSTGRES_PASSWORD}}}
            - {name: THREADLINE_DATABASE_URL, value: "postgresql://threadline:$(POSTGRES_PASSWORD)@postgres:5432/threadline"}
