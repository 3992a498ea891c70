apiVersion: apps/v1
kind: Deployment
metadata:
  name: fitserve
spec:
  template:
    spec:
      containers:
        - name: fitserve
          env:
            - name: FITSERVE_MODELS
              value: s3://your-bucket/production
          # The cloud's variables, such as AWS_REGION, and keys that need only list and read.
          envFrom:
            - secretRef: {name: fitserve-bucket, optional: true}
