# shellcheck shell=dash disable=SC2016
# Each GPU process's NCCL settings and config files, and the things that settings point at.

SETTING_NAMES="NCCL_[A-Za-z0-9_]*|LD_LIBRARY_PATH|$DEVICE_VARIABLES$NAMED_VARIABLES"
# Of these, only the VENDOR_SETTINGS are reported. One pattern with all their names would make BusyBox's awk slow.
VENDOR_NAMES='(FI|OFI_NCCL|UCX|TORCH_NCCL|GLOO)_[A-Z0-9_]*'
# Of these, only the name is reported.
MISSPELT_NAMES='(CCL|NCL|NCC|NCLL|NCLC|NCCCL|NCCLL|NNCL|NNCCL|NVCCL|[nN]ccl)_[A-Za-z0-9_]*|NCCL[A-Z][A-Z0-9_]*'
MAX_CONFIG_BYTES=1048576
MAX_XML_BYTES=92160 XML_REPORTED='' XML_FILES=0

# list_names KIND DIRECTORY: a record for each entry.
list_names() {
  local entry
  open_directory "$2" || return 0
  for entry in "$FILE"/*; do [ -e "$entry" ] || [ -L "$entry" ] && record "$1" "${entry##*/}"; done
}

# report_xml SETTING PATH: the text of a topology or graph file, and the devices to hold it against.
report_xml() {
  case $XML_REPORTED in *"$NL$1$NL"*) return 0 ;; esac
  if [ -z "$XML_REPORTED" ]; then
    list_names gpu "$KERNEL_GPUS"
    list_names pci /sys/bus/pci/devices
  fi
  XML_REPORTED=$XML_REPORTED$NL$1$NL
  record xml "$1"
  XML_FILES=$((XML_FILES + 1))
  [ $XML_FILES -le 2 ] || { record xml-end "the workload's ranks name more than two such files"; return 0; }
  open_file "$2" || { record xml-end "it is not a file that can be read"; return 0; }
  # A setting can name any file. Text that is not XML stays on the node.
  must head -c $MAX_XML_BYTES "$FILE" | must awk -v most="$MAX_XML_BYTES" '
    done { next }
    (bytes += length($0) + 10) > most { problem = "it is larger than about " most / 1024 " KiB"; done = 1; next }
    NR == 1 && /^(\377\376|\376\377)/ { text = "xml-line\t\357\273\277\n"; done = 1; next }
    !started && /[^ \r]/ && !(started = /^(\357\273\277)?[ \t\r]*</) { text = text "xml-line\tnot XML\n"; done = 1; next }
    { text = text "xml-line\t" $0 "\n" }
    END { printf "%sxml-end\t%s\n", problem ? "" : text, problem }'
}

# note_target NAME=VALUE: reports a file that a setting names and that is not there.
note_target() {
  case ${1%%=*} in NCCL_TOPO_FILE | NCCL_GRAPH_FILE | NCCL_CONF_FILE | NCCL_*_CONFIG_PATH | NCCL_*_CONFIG_FILE)
    absolute "${1#*=}"
    resolve "$VALUE" || { record_value missing "${1#*=}"; return 0; }
    case ${1%%=*} in NCCL_TOPO_FILE | NCCL_GRAPH_FILE) report_xml "${1#*=}" "$VALUE" ;; esac ;;
  # A plugin's name that is no path has fallbacks. The plugin rules look for the net plugin.
  NCCL_NET_PLUGIN) ;;
  NCCL_*_PLUGIN)
    case ${1#*=} in *,* | *'$'*) ;; */*) absolute "${1#*=}"; resolve "$VALUE" || record_value missing "${1#*=}" ;; esac ;;
  esac
}

report_variable() {
  local name="${1%%=*}"
  if report_launch "$1"; then case $name in GLOO_*) ;; *) return 0 ;; esac; fi
  case $name in NCCL_* | LD_LIBRARY_PATH) ;; HOME) return ;; *)
    case "|$DEVICE_VARIABLES$NAMED_VARIABLES|${VENDOR_SETTINGS-}|" in *"|$name|"*) ;; *)
      case $name in [CNn]*) record misspelt "$name" ;; esac
      return 0 ;;
    esac ;;
  esac
  record_value variable "$1"
  note_target "$1"
}

report_line() {
  record line "$1"
  note_target "${1#*:}"
}

# report_config_file ROLE PATH: only its lines about our settings. It may set other variables too.
report_config_file() {
  local lines
  open_file "$2"
  case $? in
    0) record config "$1" "$2" ;;
    1) return 0 ;;
    2) record config "$1" "$2"
      if [ -d "$FILE" ]; then record problem directory; elif [ "$REAL" != /dev/null ]; then record problem irregular; fi
      return 0 ;;
    3) record config "$1" "$2"; record problem unreadable; return 0 ;;
    *) record config "$1" "$2"; record problem closed; return 0 ;;
  esac
  [ -s "$FILE" ] || return 0
  lines=$(must head -c $((MAX_CONFIG_BYTES + 2)) "$FILE" | must awk -v no="$NO" -v most=$MAX_CONFIG_BYTES \
    -v wanted="^($SETTING_NAMES)([ \t=\r]|\$)" -v misspelt="^($MISSPELT_NAMES)=" -v vendors="|${VENDOR_SETTINGS-}|" '
    utf16 || (bytes += length($0) + 1) > most + 1 { next }
    END { if (bytes > most + 1) exit no }
    { line = $0; sub(/^\357\273\277/, "", line); sub(/^[ \t]*((export|setenv|set)[ \t]+)?/, "", line) }
    NR == 1 && /^(\377\376|\376\377)/ { print "1:UTF-16"; utf16 = 1; next }
    line ~ wanted || (match(line, /^[A-Z0-9_]+/) && index(vendors, "|" substr(line, 1, RLENGTH) "|")) {
      start = substr($0, 1, length($0) - length(line))
      if (match(line, /[ \t\r;&]+[A-Za-z_][A-Za-z0-9_]*=/)) line = substr(line, 1, RSTART + RLENGTH - 1) "(hidden)"
      print NR ":" substr(start line, 1, 2100); next }
    line ~ misspelt { print NR ":" substr(line, 1, index(line, "=")) }') || { record problem large; return 0; }
  for_each "$NL" "$lines" report_line
}

process_settings() {
  local first second third limit bounding=''
  for_each "$NL" "$VARIABLES" report_variable
  each_config_file report_config_file
  report_threads
  { while read -r first second third limit _; do
    case "$first $second $third" in
      "Max locked memory") record memlock "$limit" ;;
      "Max stack size") record stack "$limit" ;;
    esac
  done <"$PROCESS/limits"
  while read -r first second; do
    case $first in
      CapEff:) record capabilities "$second" ;;
      CapBnd:) bounding=$second ;;
      Seccomp:) record seccomp "$second $bounding"; break ;;
    esac
  done <"$PROCESS/status"; } 2>/dev/null
}

workload_settings() {
  local entry
  each_process "$SETTING_NAMES|$VENDOR_NAMES|$MISSPELT_NAMES|$LAUNCH_NAMES|HOME" process_settings
  record container
  [ -z "${VENDOR_SETTINGS-}" ] || record vendor-settings
  ! real_path /run/.containerenv || record containerenv
  list_names net /sys/class/net
  list_names infiniband /sys/class/infiniband
  open_directory /dev || return 0
  for entry in "$FILE${GPU_DEVICE#/dev}"[0-9]*; do [ ! -r "$entry" ] || record device "${entry##*/}"; done
}
