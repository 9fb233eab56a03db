#!/usr/bin/env bash
# clang for the Windows ABI compiles every function, as C and as C++, and links them with nothing but the C runtime's
# four mem functions and its stack probe.
# Tier: full
# Needs: clang lld
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"

all_headers | sed 's,.*,#include <twill/&>,' >all.c
cat >runtime.c <<'END'
int _fltused;
void __chkstk(void) {}
void memcpy(void) {}
void memmove(void) {}
void memset(void) {}
void memcmp(void) {}
END
clang --target=x86_64-pc-windows-msvc -w -fno-builtin -c runtime.c -o runtime.obj

# Hosted, as users build, since that decides on the vector kernels. clang's own stdint.h serves without an SDK.
build() {
    local language=(-std=c11)
    [[ $1 == c ]] || language=(-x c++ -std=c++17)
    clang --target=x86_64-pc-windows-msvc "${language[@]}" "${strict[@]}" -I"$root/include" -DTWILL_API= -c all.c -o "$1.obj"
    lld-link /dll /noentry /nodefaultlib /opt:noref "$1.obj" runtime.obj "/out:$1.dll" || fail "$1 does not link"
}
each build c c++
clang --target=aarch64-pc-windows-msvc -std=c11 "${strict[@]}" -I"$root/include" -fsyntax-only all.c
