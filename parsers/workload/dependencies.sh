# shellcheck shell=dash disable=SC2034,SC2016
# Reads what a workload's libraries link to, and lists the copies of that too.

# Lines of "ID<tab>RECORD" for each file read: its search path, its needs, and what libibverbs was built with.
LINKAGE=''
# A plugin needs a few dozen libraries at most.
MAX_WANTED=128

# keep_links ID RECORDS: prints the records of a file, and keeps them for `follow`.
keep_links() {
  [ -z "$2" ] || printf '%s\n' "$2"
  each_line "$2" keep_link "$1"
}

keep_link() {
  case $2 in needs* | rpath* | runpath* | verbs*) LINKAGE=$LINKAGE$1'	'$2$NL ;; esac
}

# describe_in_workload ID NAME FILE: reads no more of each library than the rules need.
describe_in_workload() {
  case $2 in
    # Only whether it is there: these are the distribution's own, and each read costs a node processes.
    libnvidia-ml.* | libgcc_s.* | libnl-* | libz.* | libnuma.* | libudev.* | libatomic.*)
      [ -n "${IMAGE_FOLDER+x}" ] || { record not-read; return; } ;;
  esac
  elf_sections "$3" || return 0
  case $2 in
    libcudart*) ;;
    libcuda.*)
      # shellcheck disable=SC2086
      [ -z "$NOTE" ] || strings_at "$3" $NOTE | must awk 'match($0, /"CUDA version":.*"driver":\[[0-9,]*\]/) && !found++ {
        print "compat\t" substr($0, RSTART, RLENGTH) }' ;;
    libc.so.6 | libstdc++.*) ENTRIES=''; [ -z "$VERDEF" ] || linkage "$3" ;;
    libnccl.so* | libnccl-[0-9a-f]*.so.2* | libtorch_cuda.so | "${PROGRAM##*/}")
      case $2 in libnccl*) describe_nccl "$3" ;; esac
      dynamic_entries "$3"
      [ -z "$SEARCH_PATH" ] || keep_links "$1" "$(search_path "$3")" ;;
    *)
      dynamic_entries "$3"
      set -- "$1" "$2" "$3" "$(linkage "$3" symbols)"
      keep_links "$1" "$4"
      case $2:$4 in
        libibverbs*) describe_verbs "$1" "$3" ;;
        lib*-rdmav*.so:* | libmlx5.so* | libefa.so*) describe_provider "$3" "$2" ;;
        libfabric.so*) describe_libfabric "$3" ;;
        libnccl-net* | *ncclNetPlugin_v*) describe_plugin "$3" ;;
      esac ;;
  esac
}

# expand_origin OWNER DIRECTORY: sets VALUE to DIRECTORY, with $ORIGIN as the loader fills it in for the file OWNER.
expand_origin() {
  VALUE=$2
  case $2 in *'$'*) ;; *) return 0 ;; esac
  replace '${ORIGIN}' '$ORIGIN' "$2"
  [ -z "$1" ] || replace '$ORIGIN' "${1%/*}" "$VALUE"
  case $VALUE in *'$ORIGIN'* | *'$LIB'* | *'${LIB}'* | *'$PLATFORM'* | *'${PLATFORM}'*) record_value unexpanded "$VALUE" ;; esac
}

# search_own_directory OWNER DIRECTORY: one element of the RPATH or RUNPATH of OWNER.
search_own_directory() {
  expand_origin "$1" "$2"
  absolute "$VALUE"
  # Only its real path ends the search where $ORIGIN/../lib leads back to the same library.
  { decoded real_path "$VALUE" && [ -d "$FILE" ]; } || return 0
  encode "${FILE#"$ROOT"}"
  set -- "$1" "${VALUE%/}"
  record directory "$1" "$2"
  search own-path "$2"
}

# follow ORIGIN PATH ID: searches the directories that a copy names, and notes the libraries that it needs.
follow() {
  case $1 in platform | elsewhere | not-cached | other-pip) return 0 ;; esac
  case $LINKAGE in *"$3	"*) ;; *) return 0 ;; esac
  case $FOLLOWED in *"$NL$2$NL"*) return 0 ;; esac
  FOLLOWED=$FOLLOWED$2$NL
  each_line "$LINKAGE" follow_link "$@"
}

follow_link() {
  case $4 in
    "$3	rpath	"* | "$3	runpath	"*) for_each : "${4##*	}" search_own_directory "$2" ;;
    "$3	needs	"*) [ "$1" = mapped ] || PENDING=$PENDING${4##*	}$NL ;;
  esac
}

# offer_in ORIGINS NAME LINE: the copy in one of DIRECTORIES, if its origin is among these.
offer_in() {
  local path="${3#* }"
  case " $1 " in *" ${3%% *} "*) ;; *) return 0 ;; esac
  decode "${3#*	}/$2"
  [ -e "$VALUE" ] || [ -L "$VALUE" ] || [ "$VALUE" != "${3#*	}/$2" ] || return 0
  offer "${3%% *}" "${path%%	*}/$2"
}

# want NAME: lists the copies of one more library, in the directories searched so far and in those to come.
want() {
  case $1 in '' | *[!A-Za-z0-9_.+-]*) return 0 ;; esac
  case "$WANTED " in *" $1 "*) return 0 ;; esac
  # shellcheck disable=SC2086
  set -- "$1" $WANTED
  [ $# -le $MAX_WANTED ] || return 0
  WANTED="$WANTED $1"
  record wanted "$1"
  # A process maps the real file, whose name goes on after the soname.
  case $LOADED in *"/$1/"* | *"/$1."* | *"/$1 "*) record loaded "$1" ;; esac
  case $1 in libcudart.so.* | libnccl.so.2 | libnccl-net*.so) return 0 ;; esac
  each_line "$DIRECTORIES" offer_in 'pip LD_LIBRARY_PATH own-path ld.so.conf' "$1"
  # Only of libfabric do the other copies matter once the cache has one.
  ! offer_cached "$1" || [ "$1" = libfabric.so.1 ] || return 0
  each_line "$DIRECTORIES" offer_in 'default not-cached platform elsewhere' "$1"
}

want_needed() {
  case $1 in
    # They come with libc.
    ld-linux* | libm.so.6 | libdl.so.2 | librt.so.1 | libpthread.so.0 | libutil.so.1 | libresolv.so.2) ;;
    */*) note_named "$1" ;;
    *) want "$1" ;;
  esac
}

find_dependencies() {
  local names
  while [ -n "$PENDING" ]; do
    names=$PENDING PENDING=''
    each_line "$names" want_needed
  done
}
