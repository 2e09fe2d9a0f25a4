# A StatefulSet, because audit records wait on the server's own disk while the database is away.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: server
spec:
  replicas: 2
  serviceName: stockade
  podManagementPolicy: Parallel
  selector:
    matchLabels: &labels { app: stockade-server }
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would set STOCKADE_PORT and its kin
      terminationGracePeriodSeconds: 320
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: server
          image: stockade-server
          envFrom: [{ secretRef: { name: stockade } }]
          env: [{ name: STOCKADE_DATA_DIR, value: /var/lib/stockade/data }]
          ports: [{ name: http, containerPort: 8080 }]
          # Not /readyz, which fails while there is no worker: jobs must still be taken, and their queue be seen.
          readinessProbe: { httpGet: &health { path: /healthz, port: http } }
          startupProbe: { httpGet: *health, failureThreshold: 30 }
          livenessProbe: { httpGet: *health, timeoutSeconds: 5 }
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/stockade }
            - { name: tmp, mountPath: /tmp }
      volumes: [{ name: tmp, emptyDir: { sizeLimit: 256Mi } }]
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 5Gi } }
---
apiVersion: v1
kind: Service
metadata:
  name: stockade
spec:
  selector: { app: stockade-server }
  ports: [{ name: http, port: 8080, targetPort: http }]
