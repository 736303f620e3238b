# shellcheck shell=bash
# Formats the C, Python, JavaScript and CSS files, or those named.
need_packages lint
(($#)) || mapfile -t files < <(git ls-files --cached --others --exclude-standard)
for file in "${files[@]}" "$@"; do
    [[ -f $file ]] || continue
    case $file in
    *.c | *.h | *.cc) c_files+=("$file") ;;
    *.py) python_files+=("$file") ;;
    *.js | *.mjs | *.css) page_files+=("$file") ;;
    esac
done
[[ ! -v c_files ]] || clang-format-14 -i "${c_files[@]}"
[[ ! -v python_files ]] || "$PYTHON" -m black --quiet "${python_files[@]}"
if [[ -v page_files ]]; then
    need_node_modules
    node_modules/.bin/prettier --write --log-level=warn "${page_files[@]}"
fi
