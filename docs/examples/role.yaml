# The least that `--on k8s:IMAGE` needs in its namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sbx
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, list, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
  # Only under the baseline or restricted Pod Security level:
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create, list, delete]}
