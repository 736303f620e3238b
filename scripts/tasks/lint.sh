# shellcheck shell=bash
# Runs the formatters' checks, the linters and the type checkers, on all files or those named.
need_packages build test lint
need_node_modules
build all test-programs
if (($#)); then
    files=("$@")
else
    mapfile -t files < <(git ls-files --cached --others --exclude-standard)
fi
status=0

# Usage: check PATTERN COMMAND...  Runs the command on the files that match.
check() {
    local pattern=$1 file matching=()
    shift
    for file in "${files[@]}"; do
        [[ -f $file && $file =~ $pattern ]] && matching+=("$file")
    done
    ((${#matching[@]})) || return 0
    echo "$*: ${#matching[@]} files"
    "$@" "${matching[@]}" || status=1
}

# A page's files see each other's names, so they are always checked together.
# shellcheck disable=SC2317 # called through check
check_script_types() {
    node_modules/.bin/tsc --project .
}

"$PYTHON" scripts/check_layers.py || status=1
check '\.(c|h|cc)$' clang-format-14 --dry-run --Werror
check '(\.sh|^dev|^\.ci/run)$' shellcheck --external-sources
check '\.py$' "$PYTHON" -m black --quiet --check --diff
check '\.py$' "$PYTHON" -m flake8
check '^(scripts|bench|examples)/.*\.py$' "$PYTHON" -m mypy
check '\.(m?js|css)$' node_modules/.bin/prettier --check --log-level=warn
check '\.m?js$' node_modules/.bin/eslint --max-warnings=0
check '^(src|bench)/.*\.m?js$' check_script_types
check '\.c$' scripts/tidy.sh
exit "$status"
