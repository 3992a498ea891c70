apiVersion: apps/v1
kind: Deployment
metadata:
  name: fitserve
spec:
  template:
    spec:
      containers:
        - name: fitserve
          # Over the examples, so that an empty volume stops the pod instead of serving them.
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: fitserve-models, readOnly: true}
