# shellcheck shell=bash
# Completion for twinvm. The program says which words may come next; failing that, a file may.

_twinvm() {
  local words
  words=$("$1" complete -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
  COMPREPLY=()
  [[ ! $words ]] || mapfile -t COMPREPLY <<<"$words"
}

complete -o default -F _twinvm twinvm
