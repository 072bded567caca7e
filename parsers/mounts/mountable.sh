# shellcheck shell=dash disable=SC2034,SC2153,SC2016
# The libraries, scripts and config files that a job may mount from the node. A manifest can name any file, so of a
# file's text only the assignments to settings leave the node.

MAX_MOUNTED_FILES=64

# report_mounted_file PATH
report_mounted_file() {
  local status
  open_file "$1"
  status=$?
  case $status:$REAL in
    1:*) if denied; then record closed "$1"; else record absent "$1"; fi; return 0 ;;
    # Reading such a file can take something away, or never end.
    0:/proc/* | 0:/sys/* | 0:/dev/* | [234]:*) record closed "$1"; return 0 ;;
  esac
  case ${1##*/} in
    *.so | *.so.[0-9]*) record library "$1" "${REAL##*/}"; describe "$REAL" "${1##*/}" 0 ;;
    *.conf) record conf "$1"; report_config_file mounted "$1" ;;
    *) record script "$1"; report_script ;;
  esac
}

# report_mounted PATH: a file, or those files of a folder that can bear on NCCL. The driver's are only named.
report_mounted() {
  local entry names='' count=0
  open_directory "$1" || { report_mounted_file "$1"; return 0; }
  { [ -r "$FILE" ] && [ -x "$FILE" ]; } || { record closed "$1"; return 0; }
  for entry in "$FILE"/lib*.so "$FILE"/lib*.so.[0-9]* "$FILE"/*.sh "$FILE"/*.conf; do
    case ${entry##*/} in
      libcuda.so.1 | libnvidia-ml.so.1) ;;
      *[!A-Za-z0-9_.+-]* | libnv* | libcuda.* | libcudadebugger* | lib*GL* | libglx* | libOpenCL* | libvdpau*) continue ;;
    esac
    names=$names$1/${entry##*/}$NL count=$((count + 1))
    [ $count -le $MAX_MOUNTED_FILES ] || { record crowded "$1"; return 0; }
  done
  record folder "$1"
  DESCRIBED=$NL
  each_line "$names" report_mounted_file
}

mountable_files() {
  IN_WORKLOAD=1 PROGRAM='' NAMED_NETS=''
  need_directory /etc
  for_each ' ' "$USUAL_MOUNTS" report_mounted
  each_line "$NAMED_MOUNTS" report_mounted
}

may_have_mounts() {
  local path
  { [ -z "$NAMED_MOUNTS" ] && [ -e "$ROOT/etc" ]; } || return 0
  for path in $USUAL_MOUNTS; do ! resolve "$path" && ! denied || return 0; done
  return 1
}
