# shellcheck shell=bash

# module_headers: the headers that a user includes, as "queue/spsc.h". They define a release macro; their parts do not.
module_headers() {
    local path
    for path in "${root:?}"/include/twill/*/*.h; do
        [[ ! $(<"$path") =~ $'\n#define TWILL_'[A-Z0-9_]+'_RELEASE ' ]] || echo "${path#"$root"/include/twill/}"
    done
}
