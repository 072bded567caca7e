# The gate as an init container. It reads the agent's snapshot, so it runs under the Restricted Pod Security level.
# It sees the node only, not the trainer's libraries or environment, and not the other pods on the node.
# The service account must be among the chart's `readers`.
apiVersion: batch/v1
kind: Job
metadata:
  name: trainer
spec:
  completions: 2
  parallelism: 2
  podFailurePolicy:
    rules:
      # A retry tends to land on the same node, so fail the job and let the launcher pick other nodes.
      - action: FailJob
        onExitCodes: {containerName: configcheck, operator: In, values: [1, 2, 3]}
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: trainer
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: configcheck
          image: configcheck:0.5.0
          command: [configcheck]
          args:
            - gate
            - --via=agent
            - --node=$(NODE_NAME)
            - --namespace=configcheck
            - --golden=configmap:configcheck/configcheck-goldens
            - --fail-on=slows
            - --wait=120
            - --termination-log=/dev/termination-log
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      containers:
        - name: trainer
          image: your-training-image
          command: [torchrun, train.py]
          resources:
            limits: {nvidia.com/gpu: 8}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
