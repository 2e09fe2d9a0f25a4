apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  selector:
    matchLabels: &labels { app: stockade-worker }
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 370
      # Hostile code gets nodes of its own.
      nodeSelector: { stockade: worker }
      tolerations: [{ key: stockade, value: worker, effect: NoSchedule }]
      # One to a node: two would hand out the same UIDs, by which the kernel counts some resources.
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - { topologyKey: kubernetes.io/hostname, labelSelector: { matchLabels: *labels } }
      containers:
        - name: worker
          image: stockade-worker
          args: [worker, --metrics-port, "9100"]
          env:
            - { name: REDIS_URL, valueFrom: { secretKeyRef: { name: stockade, key: REDIS_URL } } }
            - { name: STOCKADE_HOST, value: 0.0.0.0 }
          ports: [{ name: metrics, containerPort: 9100 }]
          readinessProbe: { tcpSocket: { port: metrics } }
          # It admits runs by these limits.
          resources:
            limits: { cpu: "4", memory: 8Gi }
          securityContext:
            readOnlyRootFilesystem: true
            seccompProfile: { type: Unconfined }
            appArmorProfile: { type: Unconfined }
            capabilities:
              drop: [ALL]
              add: [SYS_ADMIN, SETPCAP, SETUID, SETGID, CHOWN, DAC_OVERRIDE, FOWNER, KILL]
          volumeMounts:
            - { name: data, mountPath: /var/lib/stockade }
            - { name: run, mountPath: /run }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: data, emptyDir: { sizeLimit: 4Gi } }
        - { name: run, emptyDir: { medium: Memory, sizeLimit: 16Mi } }
        - { name: tmp, emptyDir: { sizeLimit: 256Mi } }
  strategy:
    rollingUpdate: { maxUnavailable: 1, maxSurge: 0 }
---
# One worker for every 16 unfinished jobs, which is a worker's slots. A metrics adapter must serve the metric.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: worker
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: worker }
  minReplicas: 1
  maxReplicas: 20
  metrics:
    - type: External
      external:
        metric: { name: stockade_queue_depth }
        target: { type: AverageValue, averageValue: "16" }
    # Runs from /execute and batches are in no queue.
    - type: Resource
      resource: { name: cpu, target: { type: Utilization, averageUtilization: 70 } }
