apiVersion: v1
kind: Namespace
metadata:
  name: stockade
  labels:
    # For the workers' SYS_ADMIN. The servers meet `restricted`.
    pod-security.kubernetes.io/enforce: privileged
