schemaVersion: 1
name: nd-h100-v5
description: Azure ND H100 v5, InfiniBand
sources:
  - {url: "https://github.com/Azure/azhpc-images/blob/8e9d055fb9e1f7385da734969793861c447958a1/components/customizations/ndv5.sh", commit: 8e9d055fb9e1f7385da734969793861c447958a1}
match: {node.kubernetes.io/instance-type: Standard_ND96isr_H100_v5}
facts:
  fabricManagerVersion: {present: true}  # The source stops without it.
  kernelModules: {contains: nvidia_peermem, severity: warn}
ncclConfigs:  # The image's defaults. The source does not call them required.
  NCCL_IB_PCI_RELAXED_ORDERING: {equals: 1, severity: warn}
  NCCL_IGNORE_CPU_AFFINITY: {equals: 1, severity: warn}
  NCCL_TOPO_FILE: {present: true, severity: warn}  # /opt/microsoft/ndv5/topo.xml there; containers mount it elsewhere.
