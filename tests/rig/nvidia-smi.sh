#!/bin/sh
# A stand-in for nvidia-smi. roots.py puts a node's values in place of the next line.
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
          persistence_mode | ecc.mode.current) value=Enabled ;;
          mig.mode.current) value=Disabled ;;
          *) echo "Field \"$field\" is not a valid field to query."; exit 2 ;;
        esac
        case $odd in *"|$index:$field="*) value=${odd#*"|$index:$field="} value=${value%%|*} ;; esac
        row=${row:+$row, }$value
      done
      echo "$row"
      index=$((index + 1))
    done ;;
  --query-compute-apps=*) printf %s "$apps" ;;
  -L) printf %s "$listing" ;;
  *) printf '+------+\n| NVIDIA-SMI %s   %s: %s   %s: %s     |\n+------+\n%s' \
    "$driver" "$driver_label" "$driver" "$cuda_label" "$cuda" "$banner_tables" ;;
esac
printf %s "$after"
exit "$status"
