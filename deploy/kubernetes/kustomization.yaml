apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: fogcep
resources: [coordinator.yaml]
# A change of the settings restarts the pod.
configMapGenerator:
  - name: coordinator
    files: [coordinator.toml]
images:
  # Add `newName`, for the registry that holds your image.
  - name: fogcep
    newTag: 0.2.0
