schemaVersion: 1
name: a3-megagpu-8g
description: Google A3 Mega (H100), GPUDirect-TCPXO
sources:
  - {url: "https://github.com/GoogleCloudPlatform/container-engine-accelerators/blob/992db81257553607f1477945f1b3219632991829/gpudirect-tcpxo/README.md", commit: 992db81257553607f1477945f1b3219632991829}
  - {url: "https://github.com/GoogleCloudPlatform/container-engine-accelerators/blob/992db81257553607f1477945f1b3219632991829/gpudirect-tcpxo/best-practice.md", commit: 992db81257553607f1477945f1b3219632991829}
match: {node.kubernetes.io/instance-type: a3-megagpu-8g}
facts:
  gpuCount: 8
ncclConfigs:
  # Interface names and library paths vary by install.
  NCCL_FASTRAK_CTRL_DEV: {present: true}
  NCCL_FASTRAK_IFNAME: {regex: '[^,]+(,[^,]+){7}'}
  NCCL_SOCKET_IFNAME: {present: true}
  NCCL_TUNER_CONFIG_PATH: {wildcard: '*/a3plus_tuner_config*.textproto'}
  NCCL_SHIMNET_GUEST_CONFIG_CHECKER_CONFIG_FILE: {wildcard: '*/a3plus_guest_config*.textproto'}
  NCCL_TUNER_PLUGIN: libnccl-tuner.so
  NCCL_CROSS_NIC: 0
  NCCL_MIN_NCHANNELS: 4
  NCCL_P2P_NET_CHUNKSIZE: 524288
  NCCL_P2P_PCI_CHUNKSIZE: 524288
  NCCL_P2P_NVL_CHUNKSIZE: 1048576
  NCCL_FASTRAK_NUM_FLOWS: 2
  NCCL_FASTRAK_USE_SNAP: 1
  NCCL_FASTRAK_PLUGIN_ACCEPT_TIMEOUT_MS: 600000
  NCCL_FASTRAK_ENABLE_CONTROL_CHANNEL: 0
  NCCL_FASTRAK_ENABLE_HOTPATH_LOGGING: 0
  NCCL_FASTRAK_USE_LLCM: 1
  NCCL_BUFFSIZE: 8388608
  NCCL_NET_GDR_LEVEL: PIX
  NCCL_DEBUG: {equals: WARN, severity: warn}
anyOf:
  - name: NCCL 2.28.7  # releases of Nov 19, 2025 and Jan 9, 2026
    facts: {ncclVersion: 2.28.7}
    ncclConfigs:
      NCCL_PROTO: Simple,LL128
      NCCL_NVLSTREE_MAX_CHUNKSIZE: 131072
      NCCL_NVLS_ENABLE: 1
      NCCL_ALGO: {absent: true, severity: warn}
      NCCL_DEBUG_SUBSYS: {equals: "INIT,NET,ENV,COLL,GRAPH", severity: warn}
  - name: NCCL 2.26.5  # Aug 21, 2025
    facts: {ncclVersion: 2.26.5}
    ncclConfigs:
      NCCL_PROTO: Simple,LL128
      NCCL_NVLSTREE_MAX_CHUNKSIZE: 131072
      NCCL_DYNAMIC_CHUNK_SIZE: 524288
      NCCL_ALGO: {absent: true, severity: warn}
      NCCL_NVLS_ENABLE: {absent: true, severity: warn}
  - name: NCCL 2.21.5 to 2.23.4  # May 1 and Jun 27, 2025
    facts: {ncclVersion: ">=2.21.5,<=2.23.4"}
    ncclConfigs:
      NCCL_ALGO: Ring,Tree
      NCCL_PROTO: {oneOf: ["Simple,LL128", Simple]}  # Simple up to Feb 6, 2025
      NCCL_DYNAMIC_CHUNK_SIZE: 524288
      NCCL_NVLS_ENABLE: 0
  - name: NCCL 2.23.4, NVLSTree profile  # Jun 27, 2025
    facts: {ncclVersion: 2.23.4}
    ncclConfigs:
      NCCL_TUNER_CONFIG_PATH: {wildcard: '*/a3plus_tuner_config_nvlstree.textproto'}
      NCCL_PROTO: Simple,LL128
      NCCL_NVLSTREE_MAX_CHUNKSIZE: 131072
      NCCL_ALGO: {absent: true, severity: warn}
  - name: simple profile  # best-practice.md
    facts: {ncclVersion: [2.26.5, 2.28.7]}
    ncclConfigs:
      NCCL_TUNER_CONFIG_PATH: {wildcard: '*/a3plus_tuner_config_simple.textproto'}
      NCCL_SHIMNET_GUEST_CONFIG_CHECKER_CONFIG_FILE: {wildcard: '*/a3plus_guest_config_simple.textproto'}
      NCCL_PROTO: Simple
      NCCL_NVLS_ENABLE: 0
      NCCL_NVLSTREE_MAX_CHUNKSIZE: {absent: true, severity: warn}
