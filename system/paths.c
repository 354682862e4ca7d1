#include "system/paths.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_folder(Arena *arena, const char *path) {
    const char *name = path_name(path);
    return name > path ? arena_strndup(arena, path, (size_t)(name - path)) : ".";
}

/* Without the last name, or the slash before it unless that is the root. */
static const char *parent_of(Arena *arena, const char *path) {
    size_t length = (size_t)(path_name(path) - path);
    return arena_strndup(arena, path, length > 1 ? length - 1 : length);
}

const char *path_real_folder(Arena *arena, const char *path) {
    char resolved[PATH_MAX];
    if (realpath(*path ? path : ".", resolved))
        return arena_printf(arena, "%s", resolved);
    const char *name = path_name(path), *parent = *path ? path_real_folder(arena, parent_of(arena, path)) : NULL;
    if (!parent || !*name || strcmp(name, ".") == 0)
        return parent;
    if (strcmp(name, "..") == 0)
        return parent_of(arena, parent);
    return arena_printf(arena, "%s/%s", strcmp(parent, "/") == 0 ? "" : parent, name);
}
