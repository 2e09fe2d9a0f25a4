# Needs a Secret named stockade with POSTGRES_URL and REDIS_URL. See docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: stockade
resources: [namespace.yaml, server.yaml, worker.yaml, network.yaml]
images:
  - { name: stockade-server, newName: registry.example.com/stockade-server, newTag: 0.1.0 }
  - { name: stockade-worker, newName: registry.example.com/stockade-worker, newTag: 0.1.0 }
