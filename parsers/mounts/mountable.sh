# shellcheck shell=dash disable=SC2034,SC2153,SC2016
# The libraries, scripts and config files that a job may mount from the node. A manifest can name any file, so of a
# file's text only the assignments to settings leave the node.

MAX_MOUNTED_FILES=64 MAX_SCRIPT_BYTES=65536

# report_script: the open FILE as a list of what it does to variables. Nothing in it runs.
# An assignment is printed only if it is alone on its line and sure to run. Any other mention makes a name "doubted".
report_script() {
  must head -c $((MAX_SCRIPT_BYTES + 1)) "$FILE" | must awk -v most=$MAX_SCRIPT_BYTES -v q="'" \
    -v names="^($SETTING_NAMES)\$" -v vendors="|$VENDOR_SETTINGS|" \
    -v loader="^(LD_PRELOAD|HOME|$PYTHON_VARIABLES|$VENDOR_NAMES)\$" '
    function is_setting(word) { return word ~ names || index(vendors, "|" word "|") }
    function names_in(text, into) {
      while (match(text, /[A-Za-z_][A-Za-z0-9_]*/)) { into[substr(text, RSTART, RLENGTH)]; text = substr(text, RSTART + RLENGTH) }
    }
    # The line without its quoted parts and its comment. QUOTE is what an earlier line left open.
    function code_of(text,  code, i, c) {
      for (i = 1; i <= length(text); i++) {
        c = substr(text, i, 1)
        if (c == "\\" && quote != q) { code = code (++i > length(text) ? "\\" : "x") }
        else if (quote) { if (c == quote) quote = "" }
        else if (c == q || c == "\"") { quote = c; code = code "x" }
        else if (c == "#" && substr(" " text, i, 1) ~ /[ \t;]/) break
        else code = code c
      }
      return code
    }
    function count(text, pattern) { return gsub(pattern, "", text) }
    function doubt(text,  named, name) {
      gsub(/[$][{]?[A-Za-z_][A-Za-z0-9_]*:?=/, " &", text)
      while (match(text, /[$][{]?[A-Za-z_][A-Za-z0-9_]*([^A-Za-z0-9_:=]|:[^=]|$)/))
        text = substr(text, 1, RSTART - 1) " " substr(text, RSTART + RLENGTH - (RSTART + RLENGTH <= length(text)))
      names_in(text, named)
      for (name in named) doubted[name]
    }
    BEGIN {
      plain = "[A-Za-z0-9_.,:/=+^@%-]"
      expansion = "[$]([A-Za-z_]|[{][A-Za-z_][A-Za-z0-9_]*(:?[-+]([A-Za-z0-9_.,:/$-]|[$][{][A-Za-z0-9_]+[}])*)?[}])"
      word = "(" plain "|" expansion "|\"([A-Za-z0-9_.,:;/=+^@%-]|" expansion ")*\"|" q "[A-Za-z0-9_.,:;/=+^@%*-]*" q ")*"
      assignment = "[A-Za-z_][A-Za-z0-9_]*=" word
      start = "(^|[;&|({!]|(^|[ \t])(then|do|else|if|elif|while|until|time|command|builtin))[ \t]*"
    }
    (bytes += length($0) + 1) > most { problem = "it is larger than 64 KiB" }
    /\r/ { problem = "it has Windows line ends, or is not text" }
    problem { next }
    marker != "" { text = $0; sub(/^\t+/, "", text); if (text == marker) marker = ""; next }
    { is_sure = !depth && !quote && !goes_on && !may_have_left
      code = code_of($0)
      if (is_sure && code !~ /[^ \t]/) next
      text = $0; sub(/^[ \t]+/, "", text); sub(/[ \t]+#.*/, "", text); sub(/[ \t;]+$/, "", text)
      if (text ~ /;.*=/) is_sure = 0 }
    is_sure && text ~ "^(export[ \t]+)?" assignment "([ \t]+" assignment ")*$" || is_sure && text ~ /^export([ \t]+[A-Za-z_][A-Za-z0-9_]*)+$/ {
      is_export = sub(/^export[ \t]+/, "", text)
      for (i = 1; i <= split(text, part, /[ \t]+/); i++) {
        name[++n] = part[i]; sub(/=.*/, "", name[n])
        line[n] = (is_export ? "export " : "") part[i]
      }
      next }
    is_sure && text ~ /^set [-+]a$/ { name[++n] = ""; line[n] = text; next }
    { if (code ~ start "(source|[.]|eval|alias|trap)[ \t]" || code ~ start "set[ \t]+[-+]([a-z]*a|o[ \t]+allexport)")
        problem = "it sources another file, or runs text that it builds"
      if ($0 ~ /(export|declare|typeset|local|unset|read|printf -v)[ \t]+(-[A-Za-z]+[ \t]+)*"?[A-Za-z0-9_]*[$`]/ || code ~ /(declare|typeset|local)[ \t]+-[a-z]*n/)
        problem = "it works out which variable to set"
      if (code !~ "^[ \t]*(echo|printf)[ \t][^;&|]*(>&2)?[ \t]*$" || code ~ /printf[ \t]+-v/ || $0 ~ /[$][{][A-Za-z0-9_]+:?=/) doubt($0)
      if (code ~ start "(return|exit|exec)([ \t;]|$)" && code !~ start "exit[ \t]+[1-9]") may_have_left = 1
      if (code ~ /(^|[^<])<<([^<]|$)/ && match($0, /<<-?[ \t]*[^ \t;&|<>)]+/)) {
        marker = substr($0, RSTART + 2, RLENGTH - 2); sub(/^-?[ \t]*/, "", marker); gsub("[\"\\\\" q "]", "", marker)
      }
      goes_on = code ~ /(&&|[|]|\\)[ \t]*$/ || (goes_on && code !~ /[^ \t]/)
      gsub(/[;&|]/, " & ", code); gsub(/[ \t]+/, "  ", code); code = " " code " "
      if (code ~ / case /) cases++
      depth += count(code, " (if|case|for|while|until|select) |[{]") - count(code, " (fi|esac|done) |[}]")
      if (!cases) depth += count(code, "[(]") - count(code, "[)]")
      if (code ~ / esac /) cases--
      if (depth < 0) problem = "configcheck cannot follow its syntax" }
    END {
      if (depth || quote || marker != "") problem = problem ? problem : "configcheck cannot follow its syntax"
      if (problem) { print "problem\t" problem; exit }
      # A variable whose value goes into a setting would show in the running job as well.
      for (i = n; i; i--) if (!(name[i] in doubted) && (name[i] == "" || is_setting(name[i]) || name[i] in used)) {
        kept[i]; text = line[i]
        if (index(text, "=")) delete used[name[i]]
        while (match(text, /[$][{]?[A-Za-z_][A-Za-z0-9_]*/)) {
          other = substr(text, RSTART + 1, RLENGTH - 1); sub(/[{]/, "", other); used[other]
          text = substr(text, RSTART + RLENGTH)
        }
      }
      for (other in doubted) if (other in used) print "statement\tunset " other
      for (i = 1; i <= n; i++) if (i in kept) print "statement\t" line[i]; else doubted[name[i]]
      for (other in doubted) if (is_setting(other) || other ~ loader) print "doubted\t" other; else others = 1
      if (others) print "sets-others"
    }'
}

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
