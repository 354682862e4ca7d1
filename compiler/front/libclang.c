#include "compiler/front/libclang.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static const char *load_problem(Arena *arena) {
    return arena_printf(arena,
                        "%s; on Debian, install libclang1-22 and libclang-common-22-dev, or name the library in "
                        "KILN_LIBCLANG",
                        dlerror());
}

const char *libclang_load(Clang *clang, Arena *arena) {
    const char *path = getenv("KILN_LIBCLANG");
    path = path && *path ? path : LIBCLANG_PATH;
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return load_problem(arena);
#define CLANG(name)                                                                                                    \
    clang->name = (__typeof__(clang->name))dlsym(library, "clang_" #name);                                             \
    if (!clang->name)                                                                                                  \
        return load_problem(arena);
#include "compiler/front/libclang.def"
#undef CLANG
    const char *slash = strrchr(path, '/');
    clang->builtin_headers = arena_printf(arena, "%.*sclang/22/include", slash ? (int)(slash + 1 - path) : 0, path);
    return NULL;
}

const char *libclang_string(const Clang *clang, Arena *arena, CXString string) {
    const char *chars = clang->getCString(string), *copy = arena_printf(arena, "%s", chars ? chars : "");
    clang->disposeString(string);
    return copy;
}
