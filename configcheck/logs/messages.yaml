# Messages that name a failure or a fallback. The first row that matches counts.
#
#   pattern         a regular expression for the start of the text after NCCL WARN, or after NCCL INFO if `info` is true.
#                   Lines of libibverbs and libfabric start at the library's name, and PyTorch's after [Rank N]
#   place           the row counts only for a warning from this file of NCCL's source
#   role            see Role in messages.py
#   means, fix      what we say. {name} stands for a group of the pattern
#   of_plugin       the net plugin is there, and NCCL does not load it
#   after_fallback  a fallback row that the rank also printed gives the cause
#   source          where the text is printed. NCCL's paths are those of v2.30.7-1
#   releases        the first and the last in which we found one of its wordings. We read NCCL's source from 2.4 to 2.30,
#                   and the strings of 2.32.7
#   examples        the source's text, with made-up values
#
# https://github.com/NVIDIA/nccl                https://github.com/Mellanox/nccl-rdma-sharp-plugins
# https://github.com/aws/aws-ofi-nccl           https://github.com/ofiwg/libfabric
# https://github.com/linux-rdma/rdma-core       https://github.com/pytorch/pytorch

# --- NCCL cannot start
- pattern: '(Bootstrap : no socket interface found|NET/Socket : no interface found|NET/IB : No IP interface found)'
  role: fails
  means: NCCL found no network interface that it may use
  fix: Set NCCL_SOCKET_IFNAME to an interface that is up and has an address in this container, or unset it. ip addr lists them.
  source: NCCL src/bootstrap.cc and src/transport/net_socket.cc
  releases: NCCL 2.4 to 2.32
  examples:
    - 'Bootstrap : no socket interface found'
    - 'NET/Socket : no interface found'
    - 'NET/IB : No IP interface found.'
- pattern: 'Invalid NCCL_COMM_ID|NET/Socket : No usable listening interface|Net : (No interface found in the same subnet|error encountered when getting address info|No valid \S+ pair found)'
  role: fails
  means: NCCL cannot use the address in NCCL_COMM_ID
  fix: Unset NCCL_COMM_ID, or set it to ADDRESS:PORT of rank 0, in a subnet that every node has.
  source: NCCL src/bootstrap.cc and src/misc/socket.cc
  releases: NCCL 2.4 to 2.32
  examples:
    - 'NET/Socket : No usable listening interface found'
    - 'Net : error encountered when getting address info : Name or service not known'
- pattern: 'no device found (matching|after excluding) .*verify NCCL_OOB_NET_IFNAME'
  role: fails
  means: NCCL_OOB_NET_IFNAME matches no device
  fix: Set NCCL_OOB_NET_IFNAME to an adapter of this node, or unset NCCL_OOB_NET_ENABLE.
  source: NCCL src/bootstrap.cc
  releases: NCCL 2.24 to 2.32
  examples:
    - 'no device found matching mlx5_9, verify NCCL_OOB_NET_IFNAME'
- pattern: 'Error: network .*not found|Failed to initialize any NET plugin'
  role: fails
  after_fallback: true
  means: NCCL could not start the network that it was told to use
  fix: Check that NCCL_NET is a network's whole name and that its plugin and devices are there, or unset NCCL_NET.
  source: NCCL src/plugin/net.cc
  releases: NCCL 2.10 to 2.32
  examples:
    - 'Error: network IB not found.'
    - 'Failed to initialize any NET plugin'
- pattern: 'Duplicate GPU detected|Multiple Ranks are using the same GPU'
  role: fails
  means: two ranks use the same GPU
  fix: Give each rank its own GPU. Call torch.cuda.set_device(LOCAL_RANK) first, and start no more ranks on a node than it has GPUs.
  source: NCCL src/init.cc
  releases: NCCL 2.5 to 2.32
  examples:
    - 'Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 1b000'
    - 'Multiple Ranks are using the same GPU/Partition. Set NCCL_MULTI_RANK_GPU_ENABLE=1 to enable this configuration.'
- pattern: 'Mismatched NCCL version detected|NCCL version mismatch with remote peer'
  role: fails
  means: the ranks load different releases of NCCL
  fix: Use one image, or one libnccl.so.2, on all nodes. configcheck diff --peers names the odd one.
  source: NCCL src/init.cc and src/ras/ras.cc
  releases: NCCL 2.23 to 2.32
  examples:
    - 'Mismatched NCCL version detected : rank 8 version 22602 rank 0 version 22705'
- pattern: 'Bootstrap Root : (mismatch in|rank \d+ of \d+ ranks has already checked in)'
  role: fails
  means: the ranks disagree on the size of the job, or two have the same rank
  fix: Check RANK and WORLD_SIZE on each node, and that no process of an earlier run is still there.
  source: NCCL src/bootstrap.cc
  releases: NCCL 2.4 to 2.32
  examples:
    - 'Bootstrap Root : mismatch in rank count from procs 16 : 8'
    - 'Bootstrap Root : rank 1 of 2 ranks has already checked in'
- pattern: 'Detected mixed local (Coll)?Net device counts'
  role: fails
  means: the ranks have different numbers of network adapters
  fix: Find the node with a port that is down or missing, with configcheck diff --peers. Or name the same adapters in NCCL_IB_HCA everywhere.
  source: NCCL src/init.cc
  releases: NCCL 2.30 to 2.32
  examples:
    - 'Detected mixed local Net device counts across ranks (min 7, max 8). Set NCCL_IGNORE_NET_MISMATCH=1 to continue.'
- pattern: 'Unrecognized (element|prefix) token|All entries except the first must have a prefix|Error ?: no algorithm/protocol available|No algorithm/protocol available'
  role: fails
  means: NCCL_ALGO or NCCL_PROTO allows nothing that NCCL can use here
  fix: Unset NCCL_ALGO and NCCL_PROTO.
  source: NCCL src/graph/tuning.cc and src/enqueue.cc
  releases: NCCL 2.5 to 2.32
  examples:
    - 'Unrecognized element token "Rng" when parsing "Rng"'
    - 'Error : no algorithm/protocol available'
- pattern: 'XML (Parse|Mismatch|(Topology|Graph) has wrong version|Import Channel)|Error : XML parser is limited|Attribute \w+ of node \w+ not found'
  role: fails
  means: NCCL cannot use its topology or graph file, or the topology that it read
  fix: Set NCCL_TOPO_FILE and NCCL_GRAPH_FILE to the files for this machine type, or unset them.
  source: NCCL src/graph/xml.cc and src/graph/xml.h
  releases: NCCL 2.6 to 2.32
  examples:
    - 'XML Parse : Unexpected EOF'
    - 'Attribute busid of node nic not found'
- pattern: 'Could not open XML (topology|graph) file'
  role: warns
  info: true
  means: the topology or graph file is not there, so NCCL may choose slower paths
  fix: Mount the file that NCCL_TOPO_FILE or NCCL_GRAPH_FILE names, or unset the setting.
  source: NCCL src/graph/xml.cc
  releases: NCCL 2.6 to 2.32
  examples:
    - 'Could not open XML topology file /opt/topo.xml : No such file or directory'
- pattern: 'Could not find real path of'
  role: suspect
  means: a PCI device is missing from /sys in this container or virtual machine
  fix: Mount the node's /sys. In a virtual machine, set NCCL_TOPO_FILE to its vendor's file.
  source: NCCL src/os/linux.cc and src/transport/net_ib/init.cc
  releases: NCCL 2.4 to 2.32
  examples:
    - 'Could not find real path of /sys/class/pci_bus/0001:00/../../0001:00:00.0'

# --- The GPU and its driver
- pattern: "Cuda failure (\\d+ )?'(CUDA driver version is insufficient|system has unsupported display driver|forward compatibility was attempted|the provided PTX was compiled with an unsupported)|CUDA Driver version found is"
  role: fails
  means: the node's driver does not support the CUDA that this NCCL was built with
  fix: Use an image built for an older CUDA, or upgrade the driver. configcheck diff --rules-only compares the two.
  source: NCCL src/include/checks.h and src/include/cudawrap.h, with the text of CUDA's error
  releases: NCCL 2.4 to 2.32
  examples:
    - "Cuda failure 'CUDA driver version is insufficient for CUDA runtime version'"
    - 'CUDA Driver version found is 11020. Minimum requirement is 11030'
- pattern: "Cuda failure (\\d+ )?'(no kernel image is available|invalid device function|named symbol not found)"
  role: fails
  means: this NCCL has no kernels for this GPU
  fix: Use a build of NCCL or PyTorch that supports this GPU's compute capability.
  source: NCCL src/include/checks.h and src/include/cudawrap.h, with the text of CUDA's error
  releases: NCCL 2.4 to 2.32
  examples:
    - "Cuda failure 'no kernel image is available for execution on the device'"
- pattern: "Cuda failure (\\d+ )?'(no CUDA-capable device|invalid device ordinal)"
  role: fails
  means: the rank does not see the GPU that it asks for
  fix: Request the GPUs in the pod spec or from Slurm, and check CUDA_VISIBLE_DEVICES and the number of ranks on each node.
  source: NCCL src/include/checks.h and src/include/cudawrap.h, with the text of CUDA's error
  releases: NCCL 2.4 to 2.32
  examples:
    - "Cuda failure 'no CUDA-capable device is detected'"
- pattern: "Cuda failure (\\d+ )?'out of memory|Failed to CUDA (calloc|malloc)"
  role: fails
  means: the GPU has no memory left for NCCL's buffers
  fix: Leave more GPU memory free, as with a smaller batch. Check with nvidia-smi that no other process holds the GPU.
  source: NCCL src/include/checks.h and src/include/cudawrap.h, with the text of CUDA's error
  releases: NCCL 2.4 to 2.32
  examples:
    - "Cuda failure 2 'out of memory'"
    - 'Failed to CUDA calloc 10485760 bytes'
- pattern: "Cuda failure (\\d+ )?'system not yet initialized"
  role: fails
  means: the NVSwitch fabric is not ready
  fix: Start Fabric Manager on the node, at the driver's version.
  source: NCCL src/include/checks.h and src/include/cudawrap.h, with the text of CUDA's error
  releases: NCCL 2.4 to 2.32
  examples:
    - "Cuda failure 802 'system not yet initialized'"
- pattern: "Cuda failure (\\d+ )?'(uncorrectable (ECC|NVLink) error|Invalid access of peer GPU memory over nvlink)"
  role: fails
  means: the GPU or an NVLink reports a hardware error
  fix: Look for Xid errors in the node's dmesg, and run dcgmi diag there.
  source: NCCL src/include/checks.h and src/include/cudawrap.h, with the text of CUDA's error
  releases: NCCL 2.4 to 2.32
  examples:
    - "Cuda failure 'uncorrectable ECC error encountered'"
- pattern: "Cuda failure (\\d+ )?'(an illegal memory access|device-side assert|unspecified launch failure|misaligned address)"
  role: fails
  means: a kernel on this GPU failed, most often one of the program's own
  fix: Run once with CUDA_LAUNCH_BLOCKING=1 to find the kernel, and look for Xid errors in the node's dmesg.
  source: NCCL src/include/checks.h and src/include/cudawrap.h, with the text of CUDA's error
  releases: NCCL 2.4 to 2.32
  examples:
    - "Cuda failure 'an illegal memory access was encountered'"
- pattern: "Cuda failure (\\d+ )?'driver shutting down"
  role: harmless
  source: NCCL src/include/checks.h and src/include/cudawrap.h, with the text of CUDA's error
  releases: NCCL 2.4 to 2.32
  examples:
    - "Cuda failure 'driver shutting down'"
- pattern: 'Failed to bind NVLink SHARP'
  role: fails
  means: NVLink SHARP cannot be set up, most often because of Fabric Manager or an NVSwitch
  fix: Check Fabric Manager's log on the node. To go on without it, set NCCL_NVLS_ENABLE=0.
  source: NCCL src/transport/nvls.cc
  releases: NCCL 2.27 to 2.30
  examples:
    - "Failed to bind NVLink SHARP (NVLS) Multicast memory of size 2097152 : CUDA error 1 'invalid argument'."
- pattern: 'MNNVL \(cliqueSize \d+\) is available but not'
  role: fails
  means: NVLink between nodes is there, but its IMEX channel or service does not work
  fix: Give the job an IMEX channel, and check nvidia-imex-ctl -N on the node. To go on without it, set NCCL_MNNVL_ENABLE=0.
  source: NCCL src/mnnvl.cc
  releases: NCCL 2.25 to 2.32
  examples:
    - 'MNNVL (cliqueSize 8) is available but not supported on this system. Check the IMEX configuration.'
- pattern: 'P2P is disabled between NVLINK connected GPUs'
  role: fails
  means: two GPUs that NVLink joins cannot reach each other
  fix: Check nvidia-smi nvlink -s and Fabric Manager on the node. It is most often a hardware fault.
  source: NCCL src/graph/paths.cc
  releases: NCCL 2.12 to 2.32
  examples:
    - 'P2P is disabled between NVLINK connected GPUs 1 and 0. This should not be the case given their connectivity, and is probably due to a hardware issue. If you still want to proceed, you can set NCCL_IGNORE_DISABLED_P2P=1.'
- pattern: "failed to (peer with device|open CUDA IPC handle)|cudaIpcGetMemHandle failed|Cuda failure (\\d+ )?'peer (access is not supported|mapping resources)"
  role: fails
  means: two GPUs of the node cannot map each other's memory
  fix: Let all ranks of a node see the same GPUs, and check nvidia-smi topo -p2p r. NCCL_P2P_DISABLE=1 avoids it, at a cost in speed.
  source: NCCL src/transport/p2p.cc and src/transport/net.cc
  releases: NCCL 2.4 to 2.32
  examples:
    - 'failed to peer with device 1(=3b000): 217 peer access is not supported between these two devices'
- pattern: "Cuda failure (\\d+ )?'(?P<error>[^']{1,80})"
  role: fails
  means: 'a call to CUDA failed: {error}'
  fix: Check that the GPU works with nvidia-smi, and look for Xid errors in the node's dmesg. The file before NCCL WARN shows what NCCL was doing.
  source: NCCL src/include/checks.h and src/include/cudawrap.h, with the text of CUDA's error
  releases: NCCL 2.4 to 2.32
  examples:
    - "Cuda failure 1 'invalid argument'"
- pattern: 'nvmlInit\w*\(\) failed: Driver/library version mismatch'
  role: fails
  means: the driver's libraries are not of the loaded kernel module's version
  fix: Reboot the node after a driver upgrade, and keep the driver's libraries out of the image.
  source: NCCL src/misc/nvmlwrap.cc
  releases: NCCL 2.12 to 2.32
  examples:
    - 'nvmlInit_v2() failed: Driver/library version mismatch'
- pattern: 'Failed to open libnvidia-ml\.so|nvmlInit\w*\(\) failed|nvmlDeviceGet(Count\w*|HandleBy\w+)\(\d*\) failed'
  role: fails
  means: NCCL cannot reach the GPUs through NVML
  fix: Run nvidia-smi in the container and on the node. The container needs the utility driver capability, and a lost GPU needs a reset.
  source: NCCL src/misc/nvmlwrap.cc and src/os/linux.cc
  releases: NCCL 2.4 to 2.32
  examples:
    - 'Failed to open libnvidia-ml.so.1'
    - 'nvmlDeviceGetHandleByIndex(3) failed: Unknown Error'
- pattern: 'Failed to find CUDA library'
  role: warns
  means: NCCL cannot load libcuda.so, so it goes on without the features that need it, such as DMA-BUF
  fix: Add the link libcuda.so to the driver's libcuda.so.1, or set NCCL_CUDA_PATH to a folder that has it.
  source: NCCL src/misc/cudawrap.cc, at v2.20.5-1
  releases: NCCL 2.13 to 2.20
  examples:
    - "Failed to find CUDA library libcuda.so (NCCL_CUDA_PATH='') : libcuda.so: cannot open shared object file"
- pattern: 'Failed to CUDA host alloc|Failed to malloc'
  role: fails
  means: the rank could not get host memory
  fix: Raise the container's limit on memory and on locked memory (ulimit -l).
  source: NCCL src/include/alloc.h
  releases: NCCL 2.4 to 2.32
  examples:
    - 'Failed to CUDA host alloc 2147483648 bytes'
- pattern: 'Error: failed to (extend /dev/shm|create shared memory file)|Error while creating shared memory segment|Call to posix_fallocate failed|posix_fallocate failed'
  role: fails
  means: /dev/shm is too small, or cannot be written
  fix: 'Give the container a larger /dev/shm: an emptyDir with medium: Memory, or docker run --shm-size=1g.'
  source: NCCL src/os/linux.cc
  releases: NCCL 2.4 to 2.32
  examples:
    - 'Error: failed to extend /dev/shm/nccl-Xk2p1a to 9637892 bytes, error: No space left on device (28)'
    - 'Error while creating shared memory segment nccl-shm-recv-1 (size 9637888)'
- pattern: 'Error while attaching to shared memory segment'
  role: losesPeer
  means: NCCL cannot open another rank's shared memory
  fix: If no rank crashed first, let the ranks of a node share one /dev/shm. On a login session, set RemoveIPC=no in logind.conf.
  source: NCCL src/os/linux.cc
  releases: NCCL 2.4 to 2.32
  examples:
    - 'Error while attaching to shared memory segment /dev/shm/nccl-Xk2p1a (size 4096), error: No such file or directory (2)'
- pattern: '.{0,80}Too many open files'
  role: fails
  means: the rank has too many open files
  fix: Raise the limit with ulimit -n before the job starts.
  source: NCCL src/misc/socket.cc, at v2.28.9-1
  releases: NCCL 2.18 to 2.28
  examples:
    - 'socketTryAccept: Accept failed: Too many open files'

# --- InfiniBand and RoCE. HPC-X's plugin uses the same words.
- pattern: 'Call to ibv_(reg_mr\w*|reg_dmabuf_mr|create_cq|create_qp) failed( with error (Cannot allocate memory|Operation not permitted|Resource temporarily)|$)'
  role: fails
  means: the adapter could not pin memory, most often because the limit on locked memory is too low
  fix: Raise the limit with ulimit -l unlimited, docker run --ulimit memlock=-1, or the IPC_LOCK capability.
  source: NCCL src/misc/ibvwrap.cc
  releases: NCCL 2.4 to 2.32
  examples:
    - 'Call to ibv_reg_mr_iova2 failed with error Cannot allocate memory'
    - 'Call to ibv_create_cq failed'
- pattern: 'Call to (ibv|mlx5dv)_reg_\w+ failed'
  role: fails
  means: the adapter could not register memory, most often the GPU's
  fix: Load nvidia-peermem, or use the open kernel module for DMA-BUF. If NCCL_NET_GDR_LEVEL=LOC helps, GPUDirect RDMA is at fault.
  source: NCCL src/misc/ibvwrap.cc
  releases: NCCL 2.4 to 2.32
  examples:
    - 'Call to ibv_reg_mr_iova2 failed with error Bad address'
- pattern: 'Call to ibv_modify_qp failed with (error |\d+ )(Connection timed out|Network is unreachable|No route to host)'
  role: fails
  means: the adapter cannot reach the other node's adapter
  fix: Check the routes and addresses of the RoCE ports. If only equal rails are joined, set NCCL_CROSS_NIC=0. Leave other networks out with NCCL_IB_HCA.
  source: NCCL src/misc/ibvwrap.cc
  releases: NCCL 2.4 to 2.32
  examples:
    - 'Call to ibv_modify_qp failed with 110 Connection timed out, on dev mlx5_0:1'
    - 'Call to ibv_modify_qp failed with error Network is unreachable'
- pattern: 'Call to ibv_modify_qp failed|NET/IB: (open|read) failed in ncclIbRoceGetVersionNum'
  role: fails
  means: the adapter refused the connection's settings, most often its GID
  fix: Unset NCCL_IB_GID_INDEX (before NCCL 2.21, set it to a RoCE v2 entry of show_gids). Name only ports of one kind, with an address, in NCCL_IB_HCA.
  source: NCCL src/misc/ibvwrap.cc
  releases: NCCL 2.4 to 2.32
  examples:
    - 'Call to ibv_modify_qp failed with error Invalid argument'
    - 'Call to ibv_modify_qp failed with 61 No data available, on dev mlx5_0:1'
- pattern: "NET/IB : (Attempted to (connect|merge) incompatible devices|Remote \\w+ device is incompatible|Can't (connect|merge) net devices with different link_layer|Trying to merge multiple devices together with different link_layer)"
  role: fails
  means: NCCL tried to join an InfiniBand port with a RoCE port
  fix: Set NCCL_IB_HCA to the adapters of the compute network only. ibstat shows each kind.
  source: NCCL src/transport/net_ib/connect.cc and src/transport/net_ib/init.cc
  releases: NCCL 2.20 to 2.32
  examples:
    - 'NET/IB : Attempted to connect incompatible devices: [0]mlx5_0:1/RoCE and [1]mlx5_1:1/IB. Try selecting NICs of only one link type using NCCL_IB_HCA'
    - "NET/IB : Can't merge net devices with different link_layer. i=0 remMeta.ndevs=2 link_layer=1 rem_link_layer=2"
- pattern: 'NET/IB : Unable to (open|query) device|Call to ibv_open_device failed'
  role: fallback
  means: an RDMA device could not be opened
  fix: Request the cluster's RDMA resource in the pod spec, or use docker run --device /dev/infiniband. A hostPath is not enough without privilege.
  source: NCCL src/transport/net_ib/init.cc
  releases: NCCL 2.4 to 2.32
  examples:
    - 'NET/IB : Unable to open device mlx5_0'
- pattern: 'Call to ibv_(create_qp|create_cq|alloc_pd) failed'
  role: fails
  means: the adapter refused to make a queue for NCCL
  fix: Leave adapters of other kinds out with NCCL_IB_HCA. On EFA, use aws-ofi-nccl, since NCCL's own IB transport cannot drive it.
  source: NCCL src/misc/ibvwrap.cc
  releases: NCCL 2.4 to 2.32
  examples:
    - 'Call to ibv_create_qp failed with error Operation not supported'
- pattern: 'NET/IB ?: Got completion .*?(with error |status=)(5\b|IBV_WC_WR_FLUSH_ERR)'
  role: echo
  means: an RDMA connection had already failed
  fix: Look for an earlier error on this rank and on the other end.
  source: NCCL src/transport/net_ib/p2p.cc
  releases: NCCL 2.4 to 2.32
  examples:
    - 'NET/IB : Got completion from peer 10.0.0.2<4242> with error 5, opcode 0, len 0, vendor err 249'
- pattern: 'NET/IB ?: Got completion .*?(with error |status=)(1[23]\b|IBV_WC_(RNR_)?RETRY_EXC_ERR)'
  role: losesPeer
  means: the other end stopped answering over RDMA
  fix: If no rank crashed first, the fabric is at fault. Test the pair with ib_write_bw, and check the ports' error counters, the GID and flow control. In a large job, raise NCCL_IB_TIMEOUT.
  source: NCCL src/transport/net_ib/p2p.cc
  releases: NCCL 2.4 to 2.32
  examples:
    - 'NET/IB : Got completion with error 12, opcode 0, len 0, vendor err 129'
    - 'NET/IB: Got completion from peer 10.0.0.2<4242> with status=IBV_WC_RETRY_EXC_ERR(12) opcode=IBV_WC_SEND(0) vendor_err=129  hca mlx5_0'
- pattern: 'NET/IB ?: Got completion .*?(with error |status=)(4\b|IBV_WC_LOC_PROT_ERR)'
  role: fails
  means: the adapter was not allowed to reach the GPU's memory, most often because of PCIe ACS or the IOMMU
  fix: Run configcheck diff --rules-only on the node, which checks both. If NCCL_NET_GDR_LEVEL=LOC helps, GPUDirect RDMA is at fault.
  source: NCCL src/transport/net_ib/p2p.cc
  releases: NCCL 2.4 to 2.32
  examples:
    - 'NET/IB : Got completion from peer 10.0.0.2<4242> with error 4, opcode 0, len 0, vendor err 81'
- pattern: 'NET/IB ?: Got completion .*?(with error |status=)(9\b|1[01]\b|IBV_WC_REM_)'
  role: losesPeer
  means: the other end refused an RDMA write
  fix: If no rank crashed first, check PCIe ACS and the IOMMU on the other node, and that both have the same MTU.
  source: NCCL src/transport/net_ib/p2p.cc
  releases: NCCL 2.4 to 2.32
  examples:
    - 'NET/IB: Got completion from peer 10.0.0.2<4242> with status=10 opcode=0 len=0 vendor err 136 (Send) hca mlx5_0'
- pattern: 'NET/IB ?: Got completion '
  role: fails
  means: an RDMA transfer failed
  fix: Look up its status in enum ibv_wc_status. Check that all nodes have the same MTU and firmware, with configcheck diff --peers.
  source: NCCL src/transport/net_ib/p2p.cc
  releases: NCCL 2.4 to 2.32
  examples:
    - 'NET/IB : Got completion with error 1, opcode 0, len 0, vendor err 104'
- pattern: 'NET/IB : (\S+ )?Got (non-fatal )?async (error )?event ?: (port active|client reregistration|GID table change|LID change|P_Key change|SM change|communication established)|NET/IB ?: \S+ GID table changed'
  role: harmless
  source: NCCL src/transport/net_ib/common.cc
  releases: NCCL 2.4 to 2.30
  examples:
    - 'NET/IB : Got async event : client reregistration'
    - 'NET/IB : mlx5_0:1 GID table changed'
- pattern: 'NET/IB : (\S+ )?Got (non-fatal )?async (error )?event ?: port error'
  role: suspect
  means: an RDMA port went down while the job ran
  fix: Check the port with ibstat, and its cable and error counters with mlxlink.
  source: NCCL src/transport/net_ib/common.cc
  releases: NCCL 2.4 to 2.32
  examples:
    - 'NET/IB : Got async event : port error'
    - 'NET/IB : mlx5_0:1 Got non-fatal async event: port error(10)'
- pattern: 'NET/IB : (\S+ async fatal event: |(\S+ )?Got async (error )?event ?: local catastrophic error)'
  role: fails
  means: an RDMA adapter reports a fatal error
  fix: Look in the node's dmesg, and reset or replace the adapter.
  source: NCCL src/transport/net_ib/common.cc
  releases: NCCL 2.23 to 2.32
  examples:
    - 'NET/IB : mlx5_0:1 async fatal event: local catastrophic error'
- pattern: 'NET/IB : (\S+ async fatal event on|(\S+ )?Got async (error )?event)'
  role: suspect
  means: an RDMA queue reports an error
  fix: Look in the node's dmesg, and check PCIe ACS and the IOMMU with configcheck diff --rules-only.
  source: NCCL src/transport/net_ib/common.cc
  releases: NCCL 2.4 to 2.32
  examples:
    - 'NET/IB : mlx5_0:1 async fatal event on QP (0x7f00): local access violation work queue error'
- pattern: '(NET/Socket : (peer \S+ )?m|M)essage truncated|NET/IB : .{0,80}collective mismatch error'
  role: fails
  means: the ranks do not agree on what they send
  fix: Check that all ranks have the same NCCL release, network and settings, and call the same collectives with the same sizes.
  source: NCCL src/bootstrap.cc and src/transport/net_socket.cc
  releases: NCCL 2.4 to 2.32
  examples:
    - 'Message truncated : received 128 bytes instead of 4'
    - 'NET/Socket : peer 10.0.0.2<4242> message truncated : receiving 1048576 bytes instead of 65536'

# --- TCP connections, which NCCL also uses to start
- pattern: 'socketFinalizeAccept( from \S+)?: wrong (magic|type)'
  role: suspect
  means: something that is not a rank of this job connected to NCCL's port
  fix: Check that all ranks have the same NCCL release and network. A port scanner or a process of an earlier run can also cause it.
  source: NCCL src/misc/socket.cc, at v2.29.7-1
  releases: NCCL 2.16 to 2.29
  examples:
    - 'socketFinalizeAccept: wrong magic 1a2b != 3c4d'
    - 'socketFinalizeAccept: wrong type 3 != 4'
- pattern: '(Call to |\w+: )connect (to \S+ )?returned (Connection timed out|No route to host|Network is unreachable), retrying'
  role: stalls
  info: true
  means: NCCL cannot reach another rank over TCP, and keeps trying
  fix: Set NCCL_SOCKET_IFNAME to an interface on which all nodes reach each other, and check firewalls and network policies.
  source: NCCL src/os/linux.cc
  releases: NCCL 2.4 to 2.32
  examples:
    - 'Call to connect returned Connection timed out, retrying'
    - 'socketPollConnect: connect to 10.0.0.2<4242> returned No route to host, retrying (1/34) after sleep for 100 msec'
- pattern: '.{0,40}[Cc]onnect\b.{0,120}(No route to host|Network is unreachable|timed out)|socket\w+Connect: exceeded timeouts'
  role: losesPeer
  means: NCCL cannot reach another rank over TCP
  fix: Set NCCL_SOCKET_IFNAME to an interface on which all nodes reach each other, and check firewalls and network policies.
  source: NCCL src/misc/socket.cc and src/os/linux.cc
  releases: NCCL 2.4 to 2.32
  examples:
    - 'socketStartConnect: Connect to 10.0.0.2<4242> failed : No route to host'
    - 'Connect to 10.0.0.2<4242> failed : Connection timed out'
- pattern: '(Net : |\w+: )?[Cc]onnect (to \S+ (failed|returned)|returned)|\w*[Ss]ocket\w+Connect(: exceeded retries| poll\(\)| to \S+ failed)'
  role: losesPeer
  means: another rank does not accept NCCL's connection
  fix: If no rank crashed first, set NCCL_SOCKET_IFNAME to an interface on which all nodes reach each other, and check firewalls.
  source: NCCL src/os/linux.cc
  releases: NCCL 2.4 to 2.32
  examples:
    - 'socketStartConnect: Connect to 10.0.0.2<4242> failed : Software caused connection abort'
    - 'socketPollConnect: connect returned Connection refused, exceeded error retry count (35)'
    - 'Connect to 10.0.0.2<4242> failed : Connection refused'
    - 'socketPollConnect to 10.0.0.2<4242> failed with error Connection refused'
- pattern: '(Net : |\w+: )?(Connection closed by remote peer|Call to (recv|send)( from| to)?( \S+)? failed)'
  role: losesPeer
  means: another rank closed its connection
  fix: Find the rank that ended first. Look at its last lines, its exit code, and whether it was killed for lack of memory.
  source: NCCL src/misc/socket.cc and src/os/linux.cc
  releases: NCCL 2.4 to 2.32
  examples:
    - 'Net : Connection closed by remote peer'
    - 'socketProgress: Connection closed by remote peer 10.0.0.2<4242>'
    - 'ncclOsSocketProgressOpt: Call to recv from 10.0.0.2<4242> failed : Connection reset by peer'
- pattern: 'Call to bind failed'
  place: client_support.cc
  role: harmless
  source: NCCL src/ras/client_support.cc. Another job on the node has the port for ncclras, and NCCL goes on without it
  releases: NCCL 2.24 to 2.30
  examples:
    - 'Call to bind failed: Address already in use'
- pattern: 'Call to bind failed'
  role: fails
  means: NCCL cannot listen on its address or port
  fix: Check that NCCL_COMM_ID is rank 0's own address with a free port, and that the node has free ports (net.ipv4.ip_local_port_range).
  source: NCCL src/misc/socket.cc, through include/checks.h
  releases: NCCL 2.4 to 2.32
  examples:
    - 'Call to bind failed : Address already in use'
- pattern: '\[Service thread\] Accept failed (Resource temporarily unavailable|Success)'
  role: harmless
  source: NCCL src/proxy.cc
  releases: NCCL 2.12 to 2.32
  examples:
    - '[Service thread] Accept failed Resource temporarily unavailable'
- pattern: '\[(Proxy Service( \d+)?|Service thread)\] (Failed to execute|Error encountered|Could not receive|Accept failed)|ncclProxy\w+ call to .*failed|commReclaim: |commDestroySync: |communicator encountered a fatal error|NET/Socket : socket progress error|NET/IB: (\w+: )?Got (CQE|completion) with error \(|Socket recv failed while polling|Attempt to use communicator before'
  role: echo
  means: NCCL gave up after an error that this log does not show
  fix: Look for an earlier error on this rank, and give the logs of all ranks.
  source: NCCL src/proxy.cc and src/transport/net_ib/common.cc
  releases: NCCL 2.4 to 2.32
  examples:
    - '[Proxy Service 3] Failed to execute operation Connect from rank 3, retcode 2'
    - 'communicator encountered a fatal error (detected in ncclIbTest)'
- pattern: 'Call to (?!ibv_open_device)(?P<call>\w+) failed'
  role: echo
  means: a call to {call} failed
  fix: Look up the error in that call's manual page. The file before NCCL WARN shows what NCCL was doing.
  source: NCCL src/include/checks.h
  releases: NCCL 2.4 to 2.32
  examples:
    - 'Call to open failed: No such file or directory'
- pattern: '(/\S{1,200}/)?group\.cc:\d+ -> [1-6]\b'
  role: echo
  info: true
  means: a call to NCCL failed, and NCCL printed no warning
  fix: The lines with -> before this one lead back to where it failed. Give the logs of all ranks too.
  source: NCCL src/group.cc, through src/include/checks.h
  releases: NCCL 2.14 to 2.30
  examples:
    - 'group.cc:64 -> 2 [Async thread]'
- pattern: 'Watchdog caught collective operation timeout: '
  role: timesOut
  means: PyTorch gave up waiting for a collective operation
  fix: Look first at the ranks that did not print this. They may have died, be slow, or have called another operation. PyTorch's flight recorder saves each rank's last calls. Set TORCH_NCCL_DUMP_ON_TIMEOUT=1, and TORCH_NCCL_TRACE_BUFFER_SIZE above 0.
  source: PyTorch torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp
  releases: PyTorch 1.10 to 2.14
  examples:
    - 'Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7, OpType=ALLREDUCE, NumelIn=1, NumelOut=1, Timeout(ms)=600000) ran for 600013 milliseconds before timing out.'

# --- aws-ofi-nccl and libfabric
- pattern: 'NET/OFI Selected [Pp]rovider is (?P<provider>tcp|sockets)\b'
  role: warns
  info: true
  means: aws-ofi-nccl sends the traffic over TCP, with libfabric's {provider} provider
  fix: On EFA nodes, request vpc.amazonaws.com/efa and unset FI_PROVIDER. Elsewhere, set NCCL_NET_PLUGIN=none.
  source: aws-ofi-nccl src/nccl_ofi_net.cpp
  releases: aws-ofi-nccl 1.5 to 1.21
  examples:
    - 'NET/OFI Selected provider is tcp, fabric is 10.0.0.0/16 (found 1 nics)'
- pattern: 'NET/OFI .{0,80}completed with error.*Unreachable remote'
  role: losesPeer
  means: EFA never got an answer from the other node
  fix: If no rank crashed first, let the security group allow all traffic to and from itself, and put the nodes in one subnet.
  source: aws-ofi-nccl src/nccl_ofi_rdma.cpp, with the text of libfabric prov/efa/src/efa_errno.h
  releases: aws-ofi-nccl 1.5 to 1.21
  examples:
    - 'NET/OFI Request 0x7f00 completed with error. RC: 113. Error: 15 (Unreachable remote - never received a response). Completed length: 0'
- pattern: 'NET/OFI .{0,80}completed with error'
  role: losesPeer
  means: a transfer through libfabric failed
  fix: If no rank crashed first, check the other node's EFA devices, and that the security group allows all traffic to and from itself.
  source: aws-ofi-nccl src/nccl_ofi_rdma.cpp and src/nccl_ofi_sendrecv.cpp
  releases: aws-ofi-nccl 1.5 to 1.21
  examples:
    - 'NET/OFI Request 0x7f00 completed with error. RC: 103. Error: 4124 (Unresponsive receiver (connection previously established)). Completed length: 0'
- pattern: 'NET/OFI Unable to register memory \(type = 2\)(?!.*Cannot allocate memory)'
  role: fails
  means: libfabric could not register memory of the GPU
  fix: Use a libfabric that was built with CUDA and finds the driver's libraries in this container. Load the node's peer-memory module, or use the open kernel module.
  source: aws-ofi-nccl src/nccl_ofi_sendrecv.cpp
  releases: aws-ofi-nccl 1.5 to 1.21
  examples:
    - 'NET/OFI Unable to register memory (type = 2) for device 0. RC: -22, Error: Invalid argument'
- pattern: 'NET/OFI (CM: )?(Unable to|Could not) register memory'
  role: fails
  means: libfabric could not register memory
  fix: Raise the limit on locked memory (ulimit -l unlimited), and give the pod huge pages or set FI_EFA_USE_HUGE_PAGE=0.
  source: aws-ofi-nccl src/nccl_ofi_sendrecv.cpp and src/nccl_ofi_rdma.cpp
  releases: aws-ofi-nccl 1.5 to 1.21
  examples:
    - 'NET/OFI Unable to register memory (type = 2) for device 0. RC: -12, Error: Cannot allocate memory'
- pattern: 'NET/OFI GDR disabled on GDR-supported instance type'
  role: suspect
  means: GPUDirect RDMA is off, on an instance type for which aws-ofi-nccl needs it
  fix: Load efa_nv_peermem or use the open kernel module, and use a libfabric that was built with CUDA.
  source: aws-ofi-nccl src/platform-aws.cpp
  releases: aws-ofi-nccl 1.9 to 1.21
  examples:
    - 'NET/OFI GDR disabled on GDR-supported instance type p5.48xlarge'
- pattern: 'NET/OFI EFA provider requires at least libfabric version'
  role: fallback
  means: libfabric is too old for this aws-ofi-nccl
  fix: Install both with one release of AWS's EFA installer, and put its libfabric first on LD_LIBRARY_PATH.
  source: aws-ofi-nccl src/nccl_ofi_net.cpp
  releases: aws-ofi-nccl 1.13 to 1.21
  examples:
    - 'NET/OFI EFA provider requires at least libfabric version 1.22.0.'
- pattern: 'Libfabric EFA provider is operating in'
  role: fails
  means: the program called fork(), and libfabric's EFA provider ended it
  fix: Set FI_EFA_FORK_SAFE=1, or use Linux 5.13 or later with rdma-core 35 or later.
  source: libfabric prov/efa/src/efa_fork_support.c
  releases: libfabric 1.18 to 2.6
  examples:
    - 'Libfabric EFA provider is operating in'
- pattern: 'libfabric:\d+:.{0,120}<warn> Unable to register MR'
  role: suspect
  means: libfabric's EFA provider could not register memory
  fix: Raise the limit on locked memory (ulimit -l unlimited). For the GPU's memory, load efa_nv_peermem or use the open kernel module.
  source: libfabric prov/efa/src/efa_mr.c
  releases: libfabric 1.18 to 2.6
  examples:
    - 'libfabric:71:1700000000::efa:mr:efa_mr_reg_impl():855<warn> Unable to register MR of 4096 bytes: Cannot allocate memory'
- pattern: 'libfabric:\d+:.{0,120}<warn> Failed to register CUDA buffer with the EFA device'
  role: suspect
  means: EFA cannot reach the GPU's memory
  fix: Load efa_nv_peermem on the node, or use the open kernel module.
  source: libfabric prov/efa/src/efa_hmem.c
  releases: libfabric 1.18 to 2.6
  examples:
    - 'libfabric:71:1700000000::efa:core:efa_hmem_info_check_p2p_support_cuda():150<warn> Failed to register CUDA buffer with the EFA device, FI_HMEM transfers that require peer to peer support will fail.'

# --- Why NCCL has no fast network. The first of these that a rank printed is given as the cause.
- pattern: 'NCCL_IB_DISABLE set by environment to [1-9]'
  role: fallback
  info: true
  means: NCCL_IB_DISABLE turns InfiniBand and RoCE off
  fix: Unset NCCL_IB_DISABLE in the pod spec, the launcher or nccl.conf.
  source: NCCL src/misc/param.cc
  releases: NCCL 2.4 to 2.32
  examples:
    - 'NCCL_IB_DISABLE set by environment to 1.'
- pattern: 'NET/Plugin ?: .{0,300}?(?P<library>\blib(?!nccl-)[\w.+-]{1,60}): cannot open shared object'
  role: fallback
  info: true
  of_plugin: true
  means: the net plugin needs {library}, which the loader does not find
  fix: Install that library in the image, or add its folder to LD_LIBRARY_PATH.
  source: NCCL src/plugin/plugin_open.cc
  releases: NCCL 2.17 to 2.32
  examples:
    - 'NET/Plugin : Plugin load (libnccl-net.so) returned 2 : libfabric.so.1: cannot open shared object file: No such file or directory'
    - 'NET/Plugin: libnccl-net.so: libfabric.so.1: cannot open shared object file: No such file or directory'
- pattern: 'NET/Plugin ?: .{0,300}?(undefined symbol|version \S+ not found|wrong ELF class|invalid ELF header)'
  role: fallback
  info: true
  of_plugin: true
  means: the net plugin does not fit the image's libraries
  fix: Use a plugin that was built for this image, or an image with a newer glibc.
  source: NCCL src/plugin/plugin_open.cc
  releases: NCCL 2.22 to 2.32
  examples:
    - "NET/Plugin: /lib/libc.so.6: version `GLIBC_2.34' not found (required by /opt/lib/libnccl-net.so)"
- pattern: 'NET/Plugin: Failed to find ncclNetPlugin symbol|External network plugin \S+ is unsupported'
  role: fallback
  info: true
  of_plugin: true
  means: the net plugin has no interface that this NCCL accepts
  fix: Use a plugin and an NCCL of about the same age.
  source: NCCL src/plugin/plugin_open.cc and src/plugin/net.cc
  releases: NCCL 2.13 to 2.32
  examples:
    - 'NET/Plugin: Failed to find ncclNetPlugin symbol (v4 or v5).'
    - 'External network plugin libnccl-net.so is unsupported'
- pattern: 'Failed to (open|load) libibverbs|Cou(nt|ld) not open libibverbs\.so\.1'
  role: fallback
  info: true
  means: libibverbs could not be loaded
  fix: 'Install libibverbs in the image: apt-get install libibverbs1 ibverbs-providers, or dnf install libibverbs.'
  source: NCCL src/misc/ibvsymbols.cc
  releases: NCCL 2.4 to 2.32
  examples:
    - 'Failed to open libibverbs.so[.1]'
    - 'Count not open libibverbs.so.1'
    - 'Failed to load libibverbs: libibverbs.so.1: cannot open shared object file: No such file or directory'
- pattern: 'libibverbs: Warning: Driver (?P<driver>\w+) does not support the kernel ABI'
  role: fallback
  means: libibverbs' {driver} provider does not fit the node's kernel driver
  fix: Install the provider that belongs to the node's kernel driver, from its vendor.
  source: rdma-core libibverbs/init.c
  releases: rdma-core 17 to 64
  examples:
    - 'libibverbs: Warning: Driver bnxt_re does not support the kernel ABI of 6 (supports 1 to 1) for device /sys/class/infiniband/bnxt_re0'
- pattern: "libibverbs: Warning: (couldn't load driver '\\S*(mlx|efa|bnxt|irdma|ionic|erdma|hns|mana)|couldn't open config directory|no userspace device-specific driver found)"
  role: fallback
  means: libibverbs has no provider that it can load for the adapters
  fix: 'Install the providers from the same rdma-core as libibverbs: apt-get install ibverbs-providers, or dnf reinstall libibverbs.'
  source: rdma-core libibverbs/dynamic_driver.c and libibverbs/init.c
  releases: rdma-core 17 to 64
  examples:
    - "libibverbs: Warning: couldn't load driver 'libmlx5-rdmav34.so': libmlx5-rdmav34.so: cannot open shared object file: No such file or directory"
    - "libibverbs: Warning: couldn't open config directory '/etc/libibverbs.d'."
- pattern: 'libibverbs: Warning: RLIMIT_MEMLOCK is (?P<bytes>\d+) bytes'
  role: suspect
  means: the limit on locked memory is only {bytes} bytes
  fix: Raise the limit with ulimit -l unlimited, docker run --ulimit memlock=-1, or the IPC_LOCK capability.
  source: rdma-core libibverbs/init.c
  releases: rdma-core 17 to 64
  examples:
    - 'libibverbs: Warning: RLIMIT_MEMLOCK is 32768 bytes.'
- pattern: "NET/OFI (aws-ofi-nccl initialization failed|Failed to initialize \\w+ protocol|Unable to find a protocol|No eligible providers|Only EFA provider is supported|Couldn't find any optimal provider|OFI fi_getinfo\\(\\) call failed|Initializing plugin failed)"
  role: fallback
  info: true
  means: aws-ofi-nccl found no EFA device that it can use
  fix: On EFA nodes, request vpc.amazonaws.com/efa in the pod spec or give the container /dev/infiniband, and check fi_info -p efa there.
  source: aws-ofi-nccl src/nccl_ofi_net.cpp and src/nccl_ofi_rdma.cpp
  releases: aws-ofi-nccl 1.5 to 1.21
  examples:
    - 'NET/OFI aws-ofi-nccl initialization failed'
    - 'NET/OFI No eligible providers were found'
- pattern: 'NET/IB : No device found'
  role: fallback
  info: true
  means: NCCL found no active RDMA port that it may use
  fix: If the node has InfiniBand or RoCE, give the container /dev/infiniband and libibverbs' providers, and check NCCL_IB_HCA and ibstat. On EFA, install aws-ofi-nccl.
  source: NCCL src/transport/net_ib/init.cc
  releases: NCCL 2.4 to 2.32
  examples:
    - 'NET/IB : No device found.'
- pattern: 'lib wrapper not initialized'
  role: fallback
  means: libibverbs is not loaded
  fix: 'Install libibverbs in the image: apt-get install libibverbs1 ibverbs-providers, or dnf install libibverbs.'
  source: NCCL src/misc/ibvwrap.cc
  releases: NCCL 2.4 to 2.32
  examples:
    - 'lib wrapper not initialized.'
- pattern: 'Failed to initialize NET plugin (?P<name>[\w .-]{1,40})'
  role: fallback
  info: true
  means: the network {name} could not start
  fix: Run the job with NCCL_DEBUG=INFO. The lines before this one then say why.
  source: NCCL src/plugin/net.cc
  releases: NCCL 2.28 to 2.32
  examples:
    - 'Failed to initialize NET plugin IB'
- pattern: 'RMA/Socket : rma_socket requires GDRCopy'
  role: harmless
  source: what libnccl 2.32.7 prints, from src/transport/rma_socket.cc, before it goes on without that feature
  releases: NCCL 2.32
  examples:
    - 'RMA/Socket : rma_socket requires GDRCopy; and GDR Copy is not available'
