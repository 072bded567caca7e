# shellcheck shell=dash disable=SC2034,SC2153,SC2016
# What a script on the node does to settings. It is split into commands as a shell would, and nothing in it runs.

MAX_SCRIPT_BYTES=65536

# report_script: of the open FILE, the plain assignments to settings that are sure to run.
# A name that the script may set in any other way is "doubted".
report_script() {
  must head -c $((MAX_SCRIPT_BYTES + 1)) "$FILE" | must awk -v most=$MAX_SCRIPT_BYTES -v q="'" \
    -v names="^($SETTING_NAMES)\$" -v vendors="|$VENDOR_SETTINGS|" \
    -v loader="^(LD_PRELOAD|HOME|$PYTHON_VARIABLES|$VENDOR_NAMES)\$" '
    function is_setting(text) { return text ~ names || index(vendors, "|" text "|") }
    function unquoted(text) { gsub("[\"\\\\" q "]", "", text); return text }
    # Each match of the pattern ends in a name.
    function collect(text, pattern, into,  found) {
      while (match(text, pattern)) {
        found = substr(text, RSTART, RLENGTH); text = substr(text, RSTART + RLENGTH)
        match(found, id "$"); into[substr(found, RSTART)]
      }
    }
    function doubt_expansions(text,  found) {
      if (text ~ /[$][{]![^}]*=/) problem = computed
      if (text ~ /[(][(]|[$][[]/ && text ~ /=|[+][+]|--/) collect(text, id, doubted)
      while (match(text, "[$][{]" id ":?=")) {
        found = substr(text, RSTART, RLENGTH); text = substr(text, RSTART + RLENGTH); collect(found, id, doubted)
      }
    }
    function doubt_target(text) {
      sub(/[+]?=.*/, "", text)
      if (text ~ /[$`{*?]/) problem = computed
      collect(unquoted(text), id, doubted)
    }
    function close_block(kind) { if (!sub(kind "$", "", blocks)) problem = syntax }
    # BLOCKS has a letter for each compound command that is open.
    function end_word(  text) {
      text = word; word = ""
      if (text == "") return
      doubt_expansions(text)
      if (redirect) {
        if (redirect ~ /^<<-?$/) { if (marker != "") problem = syntax; marker = unquoted(text); is_raw = marker != text; strips = redirect ~ /-/ }
        redirect = ""
      }
      else if (count) {
        words[++count] = text
        if (text == "]]") in_test = 0
        if (words[1] == "function" || (words[1] == "case" && count == 3) || (words[1] == "for" && count == 3 && text == "do")) end_command("&")
      }
      else if (text ~ /^(then|do|else|elif|!|time)$/) return
      else if (text ~ /^(if|while|until|[{])$/) blocks = blocks (text == "if" ? "i" : text == "{" ? "b" : "l")
      else if (text ~ /^(fi|done|esac|[}])$/) close_block(text == "fi" ? "i" : text == "done" ? "l" : text == "esac" ? "c" : "b")
      else {
        words[++count] = text; in_test = text == "[["
        if (text ~ /^(case|for|select)$/) blocks = blocks (text == "case" ? "c" : "l")
      }
    }
    function keep_plain(  i, first) {
      if (count == 2 && words[1] == "set" && words[2] ~ /^[-+]a$/) { name[++n] = ""; line[n] = "set " words[2]; return 1 }
      first = 1 + (words[1] == "export")
      for (i = first; i <= count; i++)
        if (words[i] !~ "^" id "(=" value ")" (first > 1 ? "?$" : "$") || words[i] ~ (i > first ? ";.*=|[$]" : ";.*=")) return 0
      for (i = first; i <= count; i++) {
        name[++n] = words[i]; sub(/=.*/, "", name[n]); assigned[name[n]]
        line[n] = (first > 1 ? "export " : "") words[i]
      }
      return 1
    }
    function doubt_command(  i, j, program, rest) {
      for (i = 1; i <= count && words[i] ~ "^" id "([[].*)?[+]?="; i++) doubt_target(words[i])
      while (i <= count && unquoted(words[i]) ~ /^(command|builtin|-p|--)$/) i++
      if (i > count) return
      program = unquoted(words[i])
      for (j = i + 1; j <= count; j++) rest = rest " " unquoted(words[j])
      if (program ~ /^(source|[.]|eval|alias|trap|enable|coproc)$/ || (program ~ /[$`]/ && program !~ /\/[A-Za-z0-9_.-]+$/))
        problem = "it sources another file, or runs text that it builds"
      else if (program == "set" && rest ~ / [-+][a-zA-Z]*[ak]|allexport/) problem = syntax
      else if (program ~ /^(return|exit|exec)$/) may_have_left += !(program == "exit" && rest ~ /^ [1-9]/)
      else if (program ~ /^(declare|typeset|local)$/ && rest ~ / -[a-zA-Z]*n/) problem = computed
      else if (program ~ /^(for|select)$/ && count > i) doubt_target(words[i + 1])
      else if (program == "printf" && sub(/^ -v ?/, "", rest)) { sub(/ .*/, "", rest); doubt_target(rest) }
      else if (program == "let") collect(rest, id, doubted)
      else if (program ~ /^(export|declare|typeset|local|readonly|unset|read|mapfile|readarray|getopts)$/)
        while (++i <= count) doubt_target(words[i])
    }
    function end_command(operator,  is_sure) {
      if (in_test) return
      is_sure = operator ~ /^[;\n]$/ && !is_chained && !is_redirected && blocks == "" && !may_have_left
      if (count && !(is_sure && keep_plain())) doubt_command()
      if (count || operator != "\n") is_chained = operator ~ /&&|[|]/
      count = is_redirected = 0
    }
    # OPEN has a character for each quote, parenthesis or expansion that the word is in. Q stands for $ and a single quote.
    function in_word(c, before,  inner) {
      inner = substr(open, length(open))
      word = word c
      if (c == (inner == "Q" ? q : inner)) { open = substr(open, 1, length(open) - 1); return }
      if (inner == q || inner == "Q" || inner == "`") return
      if (c == "`" || c == "\"") open = open c
      else if (c == "{" && before == "$") open = open "}"
      else if (c == "(" && (before == "$" || inner != "\"" && inner != "}")) open = open ")"
      else if (c == q && inner != "\"") open = open (before == "$" ? "Q" : q)
    }
    function read_line(text,  i, c, before, inner) {
      for (i = 1; i <= length(text) && !problem; i++) {
        before = c; c = substr(text, i, 1); inner = substr(open, length(open))
        if (c == "\\" && inner != q) {
          if (i == length(text)) return
          word = word substr(text, i++, 2)
        }
        else if (c == "#" && (open == "" ? word == "" : inner == ")" && before ~ /^[ \t;(]?$/)) break
        else if (open != "") {
          if (inner == ")" && open !~ /[)][)]$/ && before != "<" && substr(" " text, i, 7) ~ /^(.<<[^<]|[ \t;(&|]case[ \t])/) problem = syntax
          in_word(c, before)
          if (is_subshell && open == "") { is_subshell = 0; doubt_expansions(word); word = redirect = ""; end_command("&") }
        }
        else if (c == "(" && word !~ /[=$@*+?!]$/) { end_word(); is_subshell = 1; in_word(c, before) }
        else if (c !~ /[ \t;&|)<>]/) in_word(c, before)
        else if (c == "<" || c == ">") {
          if (word ~ /^[0-9]+$/) word = ""
          end_word(); match(substr(text, i), /^(<<[<-]?|[<>][&>|]?)/)
          if (!in_test) redirect = substr(text, i, RLENGTH)
          i += RLENGTH - 1; is_redirected = 1
        }
        else {
          end_word()
          if (c == ")" && !in_test) { if (blocks !~ /c$/) problem = syntax; count = 0 }
          if (substr(text, i, 2) ~ /&&|[|][|&]/) c = substr(text, i++, 2)
          if (c !~ /[ \t]/) end_command(c)
        }
      }
      if (open != "") word = word "\n"
      else { end_word(); end_command("\n"); in_text = marker != "" }
    }
    BEGIN {
      id = "[A-Za-z_][A-Za-z0-9_]*"
      expansion = "[$]([A-Za-z_]|[{]" id "(:?[-+]([A-Za-z0-9_.,:/$-]|[$][{][A-Za-z0-9_]+[}]|\"[A-Za-z0-9_.,:/-]*\")*)?[}])"
      value = "([A-Za-z0-9_.,:/=+^@%-]|" expansion "|\"([A-Za-z0-9_.,:;/=+^@%-]|" expansion ")*\"|" q "[A-Za-z0-9_.,:;/=+^@%*-]*" q ")*"
      syntax = "configcheck cannot follow its syntax"; computed = "it works out which variable to set"
    }
    (bytes += length($0) + 1) > most { problem = "it is larger than 64 KiB" }
    /\r/ { problem = "it has Windows line ends, or is not text" }
    problem { next }
    in_text {
      if (strips) sub(/^\t+/, "")
      if ($0 == marker && !is_joined) { marker = ""; in_text = 0 } else if (!is_raw) { doubt_expansions($0); is_joined = /\\$/ }
      next }
    { read_line($0) }
    END {
      if (!problem && (blocks open marker word != "" || count)) problem = syntax
      if (problem) { print "problem\t" problem; exit }
      # Another variable leaves the node only if its value is sure to be a part of a setting that the script leaves behind.
      for (i = 1; i <= n; i++) {
        text = line[i]
        while (match(text, "[$][{]" id ":?[-+]([^{}]|[{][^}]*[}])*")) {
          found = substr(text, RSTART, RLENGTH); text = substr(text, RSTART + RLENGTH)
          sub("^[$][{]" id ":?-", "", found); collect(found, "[$][{]?" id, may_be_unused)
        }
      }
      for (other in may_be_unused) if (other in assigned && !is_setting(other)) doubted[other]
      for (i = n; i; i--) if (!(name[i] in doubted) && (name[i] == "" || is_setting(name[i]) || name[i] in used)) {
        kept[i]
        if (!index(line[i], "=")) continue
        if (name[i] in replaced && !(name[i] in used)) sub(/=.*/, "=", line[i])
        replaced[name[i]]; delete used[name[i]]
        collect(line[i], "[$][{]?" id, used)
      }
      for (other in doubted) if (other in used) print "statement\tunset " other
      for (i = 1; i <= n; i++) if (i in kept) print "statement\t" line[i]; else doubted[name[i]]
      for (other in doubted) if (is_setting(other) || other ~ loader) print "doubted\t" other; else others = 1
      if (others) print "sets-others"
    }'
}
