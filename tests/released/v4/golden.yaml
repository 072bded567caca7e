name: pool
facts:
  gpuDriverVersion: 570.124.06
  cudaVersion: 12.8
  ncclVersion: 2.26.2
  ncclPluginVersion: ncclNetPlugin_v7
ncclConfigs:
  NCCL_PROTO: Simple,LL128
