# The gate and the trial in a training image that has no configcheck. An init container copies it in.
#   kubectl create configmap preflight --from-file examples/copy-configcheck.sh --from-file golden.yaml
apiVersion: batch/v1
kind: Job
metadata:
  name: trainer
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      volumes:
        - {name: configcheck, emptyDir: {}}
        - {name: preflight, configMap: {name: preflight}}
      initContainers:
        - name: copy-configcheck
          image: configcheck:0.5.0
          command: [sh, /preflight/copy-configcheck.sh, /configcheck]
          volumeMounts: &mounts
            - {name: configcheck, mountPath: /configcheck}
            - {name: preflight, mountPath: /preflight}
      containers:
        - name: trainer
          image: your-training-image
          # In a container, os-release is the image's and not the node's.
          command:
            - /configcheck/configcheck
            - gate
            - --via=local
            - --golden=/preflight/golden.yaml
            - --skip=cosVersion,osId,osVersion
            - --termination-log=/dev/termination-log
            - --
          args: [torchrun, --nproc-per-node=8, --no-python, /configcheck/configcheck, trial, --, python, train.py]
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          volumeMounts: *mounts
          resources:
            limits: {nvidia.com/gpu: 8}
