apiVersion: apps/v1
kind: Deployment
metadata:
  name: fitserve
spec:
  # No `replicas`: the autoscaler owns that number, and each apply would reset it.
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 25%
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8082"
    spec:
      automountServiceAccountToken: false
      # Otherwise a Service named fitserve sets FITSERVE_PORT to tcp://… in every pod.
      enableServiceLinks: false
      # The drain delay, and then time for the requests in flight.
      terminationGracePeriodSeconds: 70
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: fitserve
      containers:
        - name: fitserve
          image: fitserve
          ports:
            - name: http
              containerPort: 8080
            - name: grpc
              containerPort: 8081
            - name: metrics
              containerPort: 8082
          env:
            # Requests go on arriving after SIGTERM, until every node has dropped the endpoint.
            - name: FITSERVE_DRAIN_DELAY
              value: "10"
            - name: FITSERVE_GRPC_PORT
              value: "8081"
            # Prometheus sends no key to a pod that it finds by annotations. The Service omits this.
            - name: FITSERVE_METRICS_PORT
              value: "8082"
            - name: FITSERVE_LOG_FORMAT
              value: json
            - name: FITSERVE_API_KEYS
              valueFrom:
                secretKeyRef: {name: fitserve, key: api-keys, optional: true}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          # One worker a pod. No CPU limit, since throttling only adds latency.
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        # Several workers keep their shared metrics here.
        - name: tmp
          emptyDir: {sizeLimit: 64Mi}
