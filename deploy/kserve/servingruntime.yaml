# Lets an InferenceService name `modelFormat: {name: fitserve}`, with a model folder as storageUri.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: fitserve
spec:
  annotations:
    prometheus.kserve.io/port: "8080"
    prometheus.kserve.io/path: /metrics
  supportedModelFormats:
    - name: fitserve
      version: "1"
      autoSelect: true
      priority: 1
  protocolVersions: [v1, v2]
  containers:
    - name: kserve-container
      image: registry.example.com/fitserve:0.3.0  # Name the image that you built and pushed.
      # The folder is named so that an empty one stops the pod instead of serving the examples.
      args: [serve, --models=/mnt/models, --port=8080, --drain-delay=10, --log-format=json]
      ports:
        - containerPort: 8080
          protocol: TCP
      readinessProbe:
        httpGet: {path: /ready, port: 8080}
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
