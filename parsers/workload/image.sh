# shellcheck shell=dash disable=SC2034,SC2153,SC2016
# ROOT is an image that does not run. These replace the functions of processes.sh that would ask a process.

fresh_variables() {
  VARIABLES=$(printf '%s\n' "$IMAGE_VARIABLES" | must awk -v pattern="^($1)=" '$0 ~ pattern')
  case "|$1|" in *'|HOME|'*) variable HOME || { listed_home; VARIABLES="${VARIABLES:+$VARIABLES$NL}HOME=${VALUE:-/}"; } ;; esac
}

listed_home() {
  VALUE=''
  open_file /etc/passwd || return 0
  VALUE=$(WHO=${IMAGE_USER:-0} must awk -F: '($1 == ENVIRON["WHO"] || $3 == ENVIRON["WHO"]) && !found++ { print $6 }' "$FILE")
}

absolute() {
  case $1 in /*) VALUE=$1 ;; *) VALUE=${IMAGE_FOLDER%/}/$1 ;; esac
}
