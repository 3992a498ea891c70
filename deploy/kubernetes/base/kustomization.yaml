apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: fitserve
labels:
  - pairs:
      app.kubernetes.io/name: fitserve
    includeSelectors: true
resources:
  - namespace.yaml
  - deployment.yaml
  - service.yaml
  - autoscaler.yaml
  - disruption-budget.yaml
images:
  # Name the image that you built and pushed.
  - name: fitserve
    newName: registry.example.com/fitserve
    newTag: 0.3.0
