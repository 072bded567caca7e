schemaVersion: 1
name: a3-ultragpu-8g
description: Google A3 Ultra (H200), gIB
sources:  # It repeats the values of gIB's set_nccl_env.sh.
  - {url: "https://github.com/GoogleCloudPlatform/cluster-toolkit/blob/1047080375afbb44da4b596be314634e7486af4a/examples/machine-learning/a3-ultragpu-8g/nemo-framework/Dockerfile", commit: 1047080375afbb44da4b596be314634e7486af4a}
match: {node.kubernetes.io/instance-type: a3-ultragpu-8g}
facts:
  gpuCount: 8
ncclConfigs:
  NCCL_NET: gIB
  NCCL_CROSS_NIC: 0
  NCCL_NET_GDR_LEVEL: PIX
  NCCL_P2P_NET_CHUNKSIZE: 131072
  NCCL_NVLS_CHUNKSIZE: 524288
  NCCL_IB_ADAPTIVE_ROUTING: 1
  NCCL_IB_QPS_PER_CONNECTION: 4
  NCCL_IB_TC: 52
  NCCL_IB_FIFO_TC: 84
  NCCL_TUNER_CONFIG_PATH: {present: true}  # Its path varies by install.
