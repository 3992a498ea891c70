# Serves the models in a bucket, so the pods share no volume.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
patches:
  - path: bucket.yaml
