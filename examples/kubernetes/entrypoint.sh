#!/bin/sh
# Runs its arguments only if this container passes the gate. CONFIGCHECK_* variables give further options.
# Export the job's NCCL_* settings above this line, so that the gate sees them.

# In a container, os-release is the image's and not the node's.
configcheck gate --via local --idle --skip cosVersion,osId,osVersion \
  --termination-log "${CONFIGCHECK_TERMINATION_LOG:-/dev/termination-log}" </dev/null >&2 || exit 78
exec "$@"
