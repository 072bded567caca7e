# shellcheck shell=dash disable=SC2034
# The frame that every probe runs in, and the functions that every parser's snippet may call.
# It writes no file, so it uses no here-document either: some shells put those in /tmp.
# The probe sets ROOT, LIMIT (seconds) and MAX_BYTES before this.

set +euf
NL='
'
export LC_ALL=C
# The workload's values are kept for the parsers. Our own tools must not load what they name.
OWN_PATH=${PATH-}
OWN_PRELOAD=${PROBE_LD_PRELOAD-${LD_PRELOAD-}}
OWN_LIBRARY_PATH=${LD_LIBRARY_PATH+LD_LIBRARY_PATH=$LD_LIBRARY_PATH}
unset LD_PRELOAD LD_LIBRARY_PATH CDPATH GREP_OPTIONS
export PATH="/usr/sbin:/usr/bin:/sbin:/bin:$OWN_PATH"

# resolve PATH: sets FILE to where the node's PATH is, seen from here. Fails if nothing is there.
# An absolute symlink under ROOT would otherwise lead out to this container's own file.
resolve() {
  FILE=$ROOT$1
  [ -n "$ROOT" ] || { [ -e "$1" ]; return; }
  local rest="$1" walked='' part hops=0 target
  while [ -n "$rest" ]; do
    part=${rest%%/*}
    case $rest in */*) rest=${rest#*/} ;; *) rest= ;; esac
    case $part in '' | .) continue ;; ..) walked=${walked%/*}; continue ;; esac
    FILE=$ROOT$walked/$part
    if [ -L "$FILE" ]; then
      hops=$((hops + 1))
      { [ $hops -le 40 ] && target=$(readlink "$FILE"); } || return 1
      case $target in /*) walked= ;; esac
      rest=$target/$rest
    else
      [ -e "$FILE" ] || return 1
      walked=$walked/$part
    fi
  done
  FILE=$ROOT$walked
}

# real_path PATH: like resolve, and FILE holds no symlink.
real_path() {
  resolve "$1" || return 1
  [ -n "$ROOT" ] || FILE=$(readlink -f "$FILE")
}

# denied: whether the last resolve failed because a directory on the way is closed to this user.
denied() {
  local above="$FILE"
  while [ -n "$above" ] && [ ! -e "$above" ]; do
    case $above in */*) above=${above%/*} ;; *) return 1 ;; esac
  done
  [ -d "$above" ] && [ ! -x "$above" ]
}

# show PATH...: prints the first PATH that exists, then its text. Prints nothing if none exists.
show() {
  local path
  for path; do
    if resolve "$path"; then
      printf '%s\n' "$path"
      cat "$FILE"
      return
    elif denied; then
      echo "$path: Permission denied"
      return 1
    fi
  done
}

# need_directory PATH: ends the section unless PATH is there. Without it, "absent" would be a guess.
need_directory() {
  resolve "$1" || { echo "$1 cannot be seen from here"; exit 1; }
}

# record WORD...: prints one line of tab-separated words.
record() {
  local IFS='	'
  printf '%s\n' "$*"
}

# frame N: starts section N and marks each line as its own, so that no output can pose as another's.
# Sections run at once; short lines written one at a time do not mix in a pipe.
frame() {
  { ("section_$1") 2>&1; printf '\nexit:%s\n' "$?"; } </dev/null 2>/dev/null | head -c "$MAX_BYTES" | awk -v id="$1" '
    { for (at = 1; length($0) - at >= 900; at += 900) { print "@" id "+" substr($0, at, 900); fflush(); lines++ }
      print "@" id ":" substr($0, at); fflush(); lines++ }
    END { print "@" id "=" lines + 0 }' &
}

# stop_tree PID: stops a process of ours and all below it, and adds them to STOPPED.
# All are stopped before any is killed, or one could take another's death for the end of its input.
stop_tree() {
  local stat line parent="$1"
  kill -STOP "$parent" || return
  STOPPED="$STOPPED $parent"
  for stat in /proc/[0-9]*/stat; do
    read -r line <"$stat" || continue
    line=${line##*) ? }
    stat=${stat#/proc/}
    [ "${line%% *}" != "$parent" ] || stop_tree "${stat%/stat}"
  done
}

# end_sections PID: where /proc does not show our own processes, only the sections' output can be ended.
end_sections() {
  local own STOPPED=''
  if read -r own _ </proc/self/stat && [ "$own" = $$ ]; then
    stop_tree "$1"
    # shellcheck disable=SC2086
    kill -KILL $STOPPED
  else
    kill -USR1 "$1"
  fi
}

# run_sections N...: nothing is waited for past LIMIT, not even a process that cannot be killed.
run_sections() {
  local tool timer runner id frames
  echo
  for tool in awk cat dd grep head od readlink sleep tr; do
    command -v $tool >/dev/null || { echo "@missing $tool"; exit 0; }
  done
  sleep "$LIMIT" >/dev/null 2>&1 &
  timer=$!
  (
    frames=''
    trap 'kill -KILL $frames; exit' USR1
    for id; do
      frame "$id"
      frames="$frames $!"
    done
    wait
    kill -KILL $timer
  ) 2>/dev/null &
  runner=$!
  if wait $timer 2>/dev/null; then end_sections $runner 2>/dev/null; fi
  wait $runner 2>/dev/null
  printf '\n@end\n'
  exit 0
}
