# One server, since it holds a copy of the log and runs that use no memory go on without it.
apiVersion: v1
kind: Service
metadata: {name: postgres}
spec:
  selector: {app.kubernetes.io/name: postgres}
  ports: [{name: sql, port: 5432}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: postgres}
spec:
  serviceName: postgres
  selector:
    matchLabels: {app.kubernetes.io/name: postgres}
  template:
    metadata:
      labels: {app.kubernetes.io/name: postgres}
    spec:
      terminationGracePeriodSeconds: 60
      # The image's user, postgres.
      securityContext: {runAsUser: 999, runAsGroup: 999, fsGroup: 999, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: main
          image: pgvector/pgvector:pg18
          env:
            - {name: POSTGRES_USER, value: threadline}
            - {name: POSTGRES_DB, value: threadline}
            - {name: POSTGRES_PASSWORD, valueFrom: {secretKeyRef: {name: passwords, key: POSTGRES_PASSWORD}}}
          ports: [{name: sql, containerPort: 5432}]
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql}
            - {name: socket, mountPath: /var/run/postgresql}
            - {name: shared, mountPath: /dev/shm}
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 2Gi}
          # No liveness probe: it would kill a long recovery, and Postgres exits when it cannot go on.
          readinessProbe:
            exec: {command: [pg_isready, --host, 127.0.0.1, --port, "5432", --username, threadline]}
            periodSeconds: 5
            timeoutSeconds: 5
      volumes:
        - {name: socket, emptyDir: {}}
        - {name: shared, emptyDir: {medium: Memory, sizeLimit: 512Mi}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 200Gi}
