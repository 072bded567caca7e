#!/bin/sh
# A stand-in for nvidia-smi. roots.py puts a node's values in place of the next line.
# tests/parsers/gpu/test_nvidia_smi.py holds it against answers that NVIDIA's own program gave.
#VALUES
[ -z "$calls" ] || echo "$*" >>"$calls"
[ -z "$ignores_term" ] || trap '' TERM
[ -z "$sleeps" ] || sleep "$sleeps"
[ -z "$floods" ] || yes 'CUDA Version: 12.8'
if [ -n "$fails" ]; then printf %s "$fails"; exit "$status"; fi
printf %s "$before"
case ${1-} in
  --query-gpu=*)
    fields=${1#*=} index=0 IFS=,
    for field in $fields; do
      case ,$refuses, in *",$field,"*) printf 'Field "%s" is not a valid field to query.\n\n' "$field"; exit 2 ;; esac
    done
    while [ $index -lt "$gpus" ]; do
      row=
      for field in $fields; do
        case $field in
          index) value=$index ;;
          uuid) value=GPU-0000000$index-1111-2222-3333-444444444444 ;;
          driver_version) value=$driver ;;
          name) value=$model ;;
          vbios_version) value=96.00.CF.00.01 ;;
          memory.used) value=$memory_used ;;
          persistence_mode | ecc.mode.current | ecc.mode.pending | gsp.mode.current) value=Enabled ;;
          mig.mode.current | mig.mode.pending) value=Disabled ;;
          compute_cap) value=9.0 ;;
          compute_mode) value=Default ;;
          pci.bus_id) value=00000000:1$index:00.0 ;;
          pcie.link.width.current) value=16 ;;
          power.limit | enforced.power.limit) value=700.00 ;;
          fabric.state | fabric.status | fabric.clusterUuid) value='[N/A]' ;;
          *) printf 'Field "%s" is not a valid field to query.\n\n' "$field"; exit 2 ;;
        esac
        case $odd in *"|$index:$field="*) value=${odd#*"|$index:$field="} value=${value%%|*} ;; esac
        row=${row:+$row, }$value
      done
      echo "$row"
      index=$((index + 1))
    done ;;
  --query-compute-apps=*) printf %s "$apps" ;;
  nvlink) printf %s "$nvlinks" ;;
  -L) printf %s "$listing" ;;
  *) printf '+------+\n| NVIDIA-SMI %s   %s: %s   %s: %s     |\n+------+\n%s' \
    "$driver" "$driver_label" "$driver" "$cuda_label" "$cuda" "$banner_tables" ;;
esac
printf %s "$after"
exit "$status"
