# Serves the model folder on a claim of yours named fitserve-models, which every node can read.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
patches:
  - path: volume.yaml
