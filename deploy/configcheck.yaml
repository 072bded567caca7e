# The chart with its default values, written by scripts/generate.py.
---
# Source: configcheck/templates/audit-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: configcheck-audit
  labels:
    app.kubernetes.io/name: configcheck
    app.kubernetes.io/instance: configcheck
  namespace: configcheck
---
# Source: configcheck/templates/audit-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: configcheck-audit
  labels:
    app.kubernetes.io/name: configcheck
    app.kubernetes.io/instance: configcheck
rules:
  # list finds the GPU nodes; get reads one again after a conflict.
  - {apiGroups: [""], resources: [nodes], verbs: [get, list]}
  # patch sets the ConfigDrift condition.
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  # create records a change of verdict: on the Node, or on the pod whose workload drifted.
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # list finds GPU containers in every namespace.
  - {apiGroups: [""], resources: [pods], verbs: [list]}
---
# Source: configcheck/templates/audit-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: configcheck-exec
  labels:
    app.kubernetes.io/name: configcheck
    app.kubernetes.io/instance: configcheck
rules:
  # Exec reads the workloads that their node cannot show. A websocket needs get; newer API servers also check create.
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
---
# Source: configcheck/templates/audit-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: configcheck-taint
  labels:
    app.kubernetes.io/name: configcheck
    app.kubernetes.io/instance: configcheck
rules:
  # patch sets and lifts the taint. The role is bound only with audit.taint.enabled.
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
---
# Source: configcheck/templates/reader-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: configcheck-reader
  labels:
    app.kubernetes.io/name: configcheck
    app.kubernetes.io/instance: configcheck
rules:
  # get reads one node and list reads many: their labels, taints and boot IDs.
  - {apiGroups: [""], resources: [nodes], verbs: [get, list]}
---
# Source: configcheck/templates/audit-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: configcheck-audit
  labels:
    app.kubernetes.io/name: configcheck
    app.kubernetes.io/instance: configcheck
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: configcheck-audit}
subjects:
  - kind: ServiceAccount
    name: configcheck-audit
    namespace: configcheck
---
# Source: configcheck/templates/audit-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: configcheck-exec
  labels:
    app.kubernetes.io/name: configcheck
    app.kubernetes.io/instance: configcheck
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: configcheck-exec}
subjects:
  - kind: ServiceAccount
    name: configcheck-audit
    namespace: configcheck
---
# Source: configcheck/templates/audit-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: configcheck-audit
  labels:
    app.kubernetes.io/name: configcheck
    app.kubernetes.io/instance: configcheck
  namespace: configcheck
rules:
  # get reads goldens, silences and the last report; list reads agents' snapshots; create and update store the report;
  # delete removes the further parts of an earlier, larger one.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, create, update, delete]}
  # get, create and update take and release the lease that keeps two audits from publishing at once.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
  # create starts a probe pod; get waits for it; delete removes it; list finds those of a killed run.
  - {apiGroups: [""], resources: [pods], verbs: [create, get, delete, list]}
  # get reads the probe's output.
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
---
# Source: configcheck/templates/reader-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: configcheck-reader
  labels:
    app.kubernetes.io/name: configcheck
    app.kubernetes.io/instance: configcheck
  namespace: configcheck
rules:
  # get reads goldens, the last report and one node's snapshot; list reads all snapshots.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list]}
---
# Source: configcheck/templates/audit-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: configcheck-audit
  labels:
    app.kubernetes.io/name: configcheck
    app.kubernetes.io/instance: configcheck
  namespace: configcheck
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: configcheck-audit}
subjects:
  - kind: ServiceAccount
    name: configcheck-audit
    namespace: configcheck
---
# Source: configcheck/templates/audit.yaml
apiVersion: batch/v1
kind: CronJob
metadata:
  name: configcheck-audit
  labels:
    app.kubernetes.io/name: configcheck
    app.kubernetes.io/instance: configcheck
  namespace: configcheck
spec:
  schedule: "*/15 * * * *"
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 300
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      activeDeadlineSeconds: 840
      backoffLimit: 0  # The next run is the retry.
      template:
        metadata:
          labels:
            app.kubernetes.io/component: audit
            app.kubernetes.io/instance: configcheck
            app.kubernetes.io/name: configcheck
        spec:
          serviceAccountName: configcheck-audit
          restartPolicy: Never
          enableServiceLinks: false  # A Service's variables could be taken for CONFIGCHECK_* options.
          imagePullSecrets: []
          nodeSelector: {}
          tolerations: []
          securityContext:
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: audit
              image: "configcheck:0.5.0"
              imagePullPolicy: IfNotPresent
              command: [configcheck]
              args:
                - audit
                - --namespace=configcheck
                - "--all"
                - --peers
                - --probe-image=busybox:1.37
                - --max-age=600
                - --timeout=60
                - --parallel=64
              resources: {"limits":{"memory":"1Gi"},"requests":{"cpu":"100m","memory":"256Mi"}}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
