# Captured from 1 node: gpu-1
# Delete what may vary, and loosen what may move: 2.26.* or ">=550.90.07,<580".
schemaVersion: 1
name: captured
facts:
  bootParameter.iommu: pt
  kernelVersion: 5.15.0-130-generic
  hostFirewall: none
  kernelModules: "ib_core,ib_uverbs,mlx5_core,mlx5_ib,nvidia,nvidia_peermem"
  osId: ubuntu
  osVersion: 22.04
  fabricManagerVersion: 570.124.06
  gpuCount: 8
  gpuModel: NVIDIA H100 80GB HBM3
  vbiosVersion: 96.00.CF.00.01
  persistenceMode: Enabled
  eccMode: Enabled
  migMode: Disabled
  eccModePending: Enabled
  migModePending: Disabled
  gspFirmware: Enabled
  computeMode: Default
  gpuPowerLimit: 700
  gpuPcieWidth: 16
  gpuDriverVersion: 570.124.06
  gpuModuleType: open
  driverLibraryVersion: 570.124.06
  cudaVersion: 12.8
  nvswitchCount: 2
  fabricState: Completed
  nicFirmware: 28.39.3560
  rdmaPortsActive: 2
  rdmaPortRate: 400
  rdmaLinkLayer: InfiniBand
  interfaceMtu: 1500
  ncclVersion: {value: 2.26.2, scope: both}
  ncclPluginVersion: {value: ncclNetPlugin_v7, scope: workload}
  ncclTransport: plugin
  ncclInterface: eth0
  memlockLimit: 8388608
ncclConfigs:
  LD_LIBRARY_PATH: /usr/local/nvidia/lib64
  NCCL_PROTO: "Simple,LL128"
