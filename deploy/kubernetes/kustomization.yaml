# What is yours to set. docs/operations.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: threadline
resources: [base]

# Needs KEDA and Prometheus. Without it, each service has two replicas.
# components: [scaling]

images:
  - {name: threadline-app, newName: registry.example.com/threadline-app, newTag: "1"}
  - {name: threadline-nats, newName: registry.example.com/threadline-nats, newTag: "1"}

configMapGenerator:
  - name: settings # For every service.
    behavior: merge
    literals: [THREADLINE_LOG_LEVEL=info]

# Git ignores these files. A change to one replaces the pods that use it.
secretGenerator:
  - {name: passwords, envs: [passwords.env]}
  - {name: gateway, envs: [gateway.env]}
  - {name: llm, envs: [llm.env]}
  - {name: tools, envs: [tools.env]}
