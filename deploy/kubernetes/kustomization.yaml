apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - api.yaml
  - worker.yaml
  - network-policy.yaml
  - scaling.yaml
images:
  - {name: forge, newName: forge, newTag: 0.1.0}  # Name your registry's image here.
