# As servingruntime.yaml, for gRPC: KServe routes to one port of a container, in one protocol.
# Give the InferenceService's model `runtime: fitserve-grpc` and `protocolVersion: grpc-v2`.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: fitserve-grpc
spec:
  annotations:
    prometheus.kserve.io/port: "8080"
    prometheus.kserve.io/path: /metrics
  supportedModelFormats:
    - name: fitserve
      version: "1"
  protocolVersions: [grpc-v2]
  containers:
    - name: kserve-container
      image: registry.example.com/fitserve:0.3.0  # Name the image that you built and pushed.
      # The folder is named so that an empty one stops the pod instead of serving the examples.
      args:
        [serve, --models=/mnt/models, --port=8080, --grpc-port=8081, --drain-delay=10, --log-format=json]
      ports:
        - name: h2c
          containerPort: 8081
          protocol: TCP
      readinessProbe:
        tcpSocket: {port: 8081}  # It opens only once the models have loaded.
        periodSeconds: 3
        timeoutSeconds: 3
      resources:
        requests: {cpu: 500m, memory: 256Mi}
        limits: {cpu: "1", memory: 1Gi}
      securityContext:
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
        seccompProfile:
          type: RuntimeDefault
