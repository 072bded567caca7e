schemaVersion: 1
name: p5.48xlarge
description: AWS P5 (H100), EFA
sources:
  - {url: "https://github.com/aws/aws-ofi-nccl/blob/2daf7d303aa139a03140aa530957d10521e4478d/doc/efa-env-var.md", commit: 2daf7d303aa139a03140aa530957d10521e4478d}
match: {node.kubernetes.io/instance-type: [p5.48xlarge, ml.p5.48xlarge]}
facts:
  cudaVersion: ">=12.0"
  ncclVersion: {range: ">=2.18.0", recommended: ">=2.18.5", scope: workload}
  efaVersion: {range: ">=1.29.0", optional: true}  # The installer may have run in the image only.
ncclConfigs:
  NCCL_BUFFSIZE: {absent: true, severity: warn}
  NCCL_MIN_NCHANNELS: {absent: true, severity: warn}  # The source spells it NCCL_MIN_CHANNELS.
  NCCL_SOCKET_NTHREADS: {absent: true, severity: warn}
  NCCL_NSOCKS_PERTHREAD: {absent: true, severity: warn}
