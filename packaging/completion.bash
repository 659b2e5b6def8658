# shellcheck shell=bash
# Completes rdmatrace's commands and options, which it takes from --help.

_rdmatrace_words() { mapfile -t COMPREPLY < <(compgen -W "$1" -- "$2"); }

_rdmatrace_paths() { # -d|-f|-c WORD
  compopt -o filenames 2>/dev/null
  mapfile -t COMPREPLY < <(compgen "$1" -- "$2" | sort -u)
}

# Sets `start` to the word at which the command that `record` runs begins, if it has begun.
_rdmatrace_find_command() { # HELP
  local i
  for ((i = 2; i <= COMP_CWORD; i++)); do
    case ${COMP_WORDS[i]} in
      --) ((i == COMP_CWORD)) || start=$((i + 1)); return ;;
      =) ((i++)) ;;
      -*) [[ ${COMP_WORDS[i + 1]-} == = || ! $(_rdmatrace_value "$1" "${COMP_WORDS[i]}") ]] || ((i++)) ;;
      *) start=$i; return ;;
    esac
  done
}

# Prints the name of the option's value, such as DIR, if it takes one.
_rdmatrace_value() { # HELP OPTION
  [[ $2 =~ ^--?[a-z-]+$ ]] && sed -nE "s/^  (-., )?$2(, --[a-z-]+)? ([A-Z]+).*/\3/p" <<<"$1"
}

_rdmatrace() {
  local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} help start=
  local program=${COMP_WORDS[0]/#\~\//$HOME/}
  COMPREPLY=()
  if ((COMP_CWORD == 1)); then
    _rdmatrace_words "$("$program" --help 2>/dev/null | sed -nE 's/^  ([a-z]+)  +[a-zA-Z].*/\1/p') --help --version" "$word"
    return
  fi
  help=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null) || return 0

  [[ ${COMP_WORDS[1]} != record ]] || _rdmatrace_find_command "$help"
  if [[ $start ]]; then
    if declare -F _command_offset >/dev/null; then
      _command_offset "$start"
    else
      _rdmatrace_paths "$( ((start == COMP_CWORD)) && echo -c || echo -f)" "$word"
    fi
    return
  fi

  # Bash splits --option=value into three words.
  [[ $before != = ]] || before=${COMP_WORDS[COMP_CWORD - 2]}
  [[ $word != = ]] || word=
  case $(_rdmatrace_value "$help" "$before") in
    LEVEL) _rdmatrace_words "control errors full" "$word" ;;
    WHEN) _rdmatrace_words "auto always never" "$word" ;;
    DIR) _rdmatrace_paths -d "$word" ;;
    FILE) _rdmatrace_paths -f "$word" ;;
    "")
      if [[ $word == -* ]]; then
        _rdmatrace_words "$(sed -nE 's/^  (-., )?(--[a-z-]+).*/\2/p' <<<"$help") --help" "$word"
      elif [[ ${help%%$'\n'*} == *@(DIR...|GOOD)* ]]; then
        _rdmatrace_paths -d "$word"
      elif [[ ${help%%$'\n'*} == *LOG* ]]; then
        _rdmatrace_paths -f "$word"
      fi
      ;;
  esac
}

complete -F _rdmatrace rdmatrace
