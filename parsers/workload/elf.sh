# shellcheck shell=dash disable=SC2034,SC2016,SC2086
# Reads a 64-bit little-endian ELF library in place. It is never loaded, and only the few blocks needed are read.

# elf_sections FILE: sets "OFFSET SIZE" for each section that we read. If it cannot, it records the problem and fails.
elf_sections() {
  local file="$1" table count index=0 names=-1 strings=' ' range
  RODATA='' DYNAMIC='' DYNSYM='' DYNSTR='' VERNEED='' VERDEF='' NOTE=''
  read_numbers "$file" 0 64
  set -- $NUMBERS
  { [ $# -eq 16 ] && [ "$1" = 1179403647 ]; } || { record problem not-elf; return 1; }
  [ $(($2 & 65535)) -eq 258 ] || { record problem other-class; return 1; }
  [ -z "${IMAGE_MACHINE-}" ] || [ $(($5 >> 16)) -eq "$IMAGE_MACHINE" ] || { record problem other-class; return 1; }
  [ $((${15} & 65535)) -gt 0 ] || { record problem damaged; return 1; }
  table=$((${11} + (${12} << 32))) count=$((${16} & 65535))
  # The loader needs no table of sections, so a library without one is sound.
  { [ $count -gt 0 ] && [ $count -le 512 ]; } || { record sound; return 0; }
  read_numbers "$file" $table $((count * 64))
  set -- $NUMBERS
  [ $# -eq $((count * 16)) ] || { record problem truncated; return 1; }
  while [ $# -gt 0 ]; do
    range="$(($7 + ($8 << 32))) $9"
    case $2 in
      1) [ -n "$RODATA" ] || [ $(($3 & 7)) -ne 2 ] || RODATA=$range ;;
      3) strings="$strings$index=${range% *}:$9 " ;;
      6) DYNAMIC=$range names=${11} ;;
      7) [ "$9" -le 64 ] || NOTE=$range ;;
      11) DYNSYM=$range ;;
      1879048189) VERDEF=$range ;;
      1879048190) VERNEED=$range ;;
    esac
    shift 16
    index=$((index + 1))
  done
  case $strings in *" $names="*) ;; *) record problem damaged; return 1 ;; esac
  strings=${strings#* "$names"=}
  strings=${strings%% *}
  DYNSTR="${strings%:*} ${strings#*:}"
  record sound
}

# words_at FILE OFFSET SIZE: this range as 32-bit numbers, at most 4 MiB of it.
words_at() {
  od -An -v -tu4 -j "$2" -N $(($3 < 4194304 ? $3 : 4194304)) "$1" 2>/dev/null || od_failed "$1" "$2" $?
}

# strings_at FILE OFFSET SIZE: the blocks that hold this range, at most 32 MiB, with a line for each string.
strings_at() {
  must dd if="$1" bs=4096 skip=$(($2 / 4096)) count=$(($3 < 33554432 ? $3 / 4096 + 2 : 8192)) |
    tr '\t\n\000' '\035\036\n' || failed tr
}

# constants FILE PATTERN KIND: a record of this kind for each part of a constant string that PATTERN matches.
constants() {
  strings_at "$1" ${RODATA:-0 0} |
    must awk -v pattern="$2" -v kind="$3" 'match($0, pattern) && count++ < 16 { print kind "\t" substr($0, RSTART, RLENGTH) }'
}

# describe_nccl FILE: its banner, the plugin interfaces that it accepts, and the settings that it reads.
describe_nccl() {
  local range
  # The strings are in the first read-only section, unless the linker ordered them otherwise.
  for range in "${RODATA:-0 0}" "0 33554432"; do
    # grep only saves awk time. It is given a last line to find, so that awk can tell that it came to the end.
    { strings_at "$1" $range; printf '\nNCCL end\n'; } | grep -aF -e NCCL -e ncclNetPlugin_v | must awk -v no=$NO '
      /^NCCL_[A-Z0-9_]+$/ || /^ncclNetPlugin_v[0-9]+$/ { words = words " " $0; next }
      !banner && match($0, /NCCL version [0-9]+\.[0-9]+\.[0-9]+[-+.a-z0-9]*/) { banner = substr($0, RSTART + 13, RLENGTH - 13) }
      $0 == "NCCL end" { whole = 1 }
      END { if (!whole) exit 1; if (!banner) exit no; print "banner\t" banner; print "words\t" words }' && return 0
  done
}

# dynamic_entries FILE: sets ENTRIES to "TAG OFFSET ..." for each DT_NEEDED, DT_RPATH and DT_RUNPATH.
# SEARCH_PATH is the one pair that the loader searches: DT_RUNPATH turns DT_RPATH off.
dynamic_entries() {
  local runpath=''
  ENTRIES='' SEARCH_PATH=''
  [ -n "$DYNAMIC" ] || return 0
  read_numbers "$1" "${DYNAMIC% *}" $((${DYNAMIC#* } < 8192 ? ${DYNAMIC#* } : 8192))
  set -- $NUMBERS
  while [ $# -ge 4 ] && [ "$1" -ne 0 ]; do
    case $1 in 1) ENTRIES="$ENTRIES needs $3" ;; 15) SEARCH_PATH="rpath $3" ;; 29) runpath="runpath $3" ;; esac
    shift 4
  done
  SEARCH_PATH=${runpath:-$SEARCH_PATH}
  ENTRIES="$SEARCH_PATH$ENTRIES"
}

# search_path FILE: prints its rpath or runpath record. It reads little, since PyTorch's names fill megabytes.
search_path() {
  local at=$((${DYNSTR% *} + ${SEARCH_PATH#* }))
  strings_at "$1" $at 4096 | must awk -v tag="${SEARCH_PATH% *}" -v left=$((at % 4096)) '
    left >= 0 && left <= length($0) { print tag "\t" substr($0, left + 1) }
    { left -= length($0) + 1 }'
}

# linkage FILE [symbols]: prints a record for each of ENTRIES, and the symbol versions that it requires and provides.
# With "symbols", also each ncclNetPlugin_vN that it defines. A search for the text would find mere references too.
linkage() {
  [ -n "$DYNSTR" ] || { record problem no-symbols; return; }
  {
    [ -z "${2-}" ] || [ -z "$DYNSYM" ] || words_at "$1" $DYNSYM
    echo versions
    [ -z "$ENTRIES" ] || [ -z "$VERNEED" ] || words_at "$1" $VERNEED
    echo names
    strings_at "$1" $DYNSTR
  } | awk -v at=$((0 - ${DYNSTR% *} % 4096)) -v entries="$ENTRIES" -v versioned="$VERDEF" '
    function read_versions(  file, need) {
      for (file = 0; file < size && pairs < 512; file += word[file + 3] / 4 + !word[file + 3] * size)
        for (need = file + word[file + 2] / 4; need < size && pairs < 512; need += word[need + 3] / 4 + !word[need + 3] * size) {
          weak[pairs + 0] = int(word[need + 1] / 2) % 2
          text[library[pairs + 0] = word[file + 1]] = text[version[pairs + 0] = word[need + 2]] = ""
          pairs++
        }
    }
    BEGIN { count = split(entries, entry, " "); for (i = 2; i <= count; i += 2) text[entry[i]] = "" }
    part == 0 && $0 == "versions" { part++; next }
    part == 1 && $0 == "names" { part++; read_versions(); next }
    part == 0 { for (i = 1; i <= NF; i++) {
        field = fields++ % 6
        if (field == 0) name = $i
        if (field == 1 && $i >= 65536 && int($i % 256 / 16)) defined[name] = 1
      }
      next }
    part == 1 { for (i = 1; i <= NF; i++) word[size++] = $i; next }
    { if (match($0, /ncclNetPlugin_v[0-9]+$/) && (at + RSTART - 1) in defined) symbols = symbols " " substr($0, RSTART)
      if (versioned && /^[A-Z][A-Z0-9_]*_[0-9][0-9.]*$/) provided = provided " " $0
      after = at + length($0) + 1
      for (offset in text) if (offset + 0 >= at && offset + 0 < after) text[offset] = substr($0, offset - at + 1, 4096)
      at = after }
    END { if (part != 2) exit 1
      print "words\t" symbols
      if (versioned) print "provides\t" provided
      for (i = 0; i < pairs; i++) if (!weak[i]) print "requires\t" text[library[i]] "\t" text[version[i]]
      for (i = 2; i <= count; i += 2) print entry[i - 1] "\t" text[entry[i]] }' || failed awk
}

# cache_entries FILE PATTERN: the 64-bit libraries of an ld.so.cache whose paths match PATTERN, in the loader's order.
# The strings lie in another order, so the table must be read. The formats are in glibc's sysdeps/generic/dl-cache.h.
cache_entries() {
  local file="$1" pattern="$2" start width count base=0
  read_numbers "$file" 0 24
  set -- $NUMBERS
  case $#:${1-} in
    6:1651076199) start=48 width=6 count=$6 ;;
    6:1932420204) start=16 width=3 count=$4 base=$((16 + $4 * 12)) ;;
    *) return 1 ;;
  esac
  { words_at "$file" $start $((count * width * 4)); echo names; strings_at "$file" 0 8388608; } |
    awk -v width=$width -v base=$base -v pattern="$pattern" '
    !names && $0 == "names" { names = 1; next }
    !names { for (i = 1; i <= NF; i++) {
        field = fields++ % width
        if (field == 0) kind = int($i / 256) % 256
        if (field == 2 && kind && kind != 8) path[order[count++] = $i + base] = ""
      }
      next }
    $0 ~ pattern { for (i = index($0, "/"); i; i = (step = index(substr($0, i + 1), "/")) ? i + step : 0)
        if ((at + i - 1) in path) path[at + i - 1] = substr($0, i) }
    { at += length($0) + 1 }
    END { if (!at) exit 1; for (i = 0; i < count; i++) if (path[order[i]] != "") print path[order[i]] }' || failed awk
}
