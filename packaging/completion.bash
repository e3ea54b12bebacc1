# shellcheck shell=bash
# `_ranktrace_describe COMMAND`, which print_completion.c writes, sets `commands` and `codes`, and that
# command's `options`, the names of their `values`, and its `operands`.

_ranktrace_offer() { mapfile -t COMPREPLY < <(compgen "$@" -- "$word"); }

_ranktrace_value() { # NAME, as in --help
    case $1 in
    *DIR*) compopt -o dirnames 2>/dev/null ;;
    *FILE* | *PATH* | *LIBRARY* | *GOOD*) compopt -o default 2>/dev/null ;;
    *CODE*) _ranktrace_offer -W "$codes" ;;
    *PID*) _ranktrace_offer -W "$(cd /proc && echo [0-9]*)" ;;
    esac
}

_ranktrace_program() { # INDEX of the program's name
    if declare -F _command_offset >/dev/null; then
        _command_offset "$1"
    elif (($1 == COMP_CWORD)); then
        _ranktrace_offer -c
    else
        _ranktrace_value FILE
    fi
}

_ranktrace() {
    local word=${COMP_WORDS[COMP_CWORD]} commands codes options='' operands='' at option ended=''
    local -A values=()
    COMPREPLY=()
    _ranktrace_describe "${COMP_WORDS[1]}"
    ((COMP_CWORD > 1)) || { _ranktrace_offer -W "$commands help --help --version"; return; }
    [[ $COMP_CWORD:${COMP_WORDS[1]} != 2:help ]] || { _ranktrace_offer -W "$commands"; return; }

    for ((at = 2; at < COMP_CWORD; at++)); do
        option=${COMP_WORDS[at]}
        if [[ $option == -- ]]; then
            ended=yes at=$((at + 1))
            break
        elif [[ $option == -* && ${values[$option]-} ]]; then
            # Bash makes three words of --option=value.
            [[ ${COMP_WORDS[at + 1]} != = ]] || at=$((at + 1))
            ((++at < COMP_CWORD)) || { _ranktrace_value "${values[$option]}"; return; }
        elif [[ $option != -* && $operands == COMMAND ]]; then
            ended=yes
            break
        fi
    done
    if [[ ! $ended && $word == -* ]]; then
        _ranktrace_offer -W "$options"
    elif [[ $operands == COMMAND ]]; then
        _ranktrace_program "$at"
    else
        _ranktrace_value "$operands"
    fi
}

complete -F _ranktrace ranktrace
