#include "system/outputs.h"

#include "system/process.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *join(Outputs *outputs, const char *folder, const char *name) {
    return arena_printf(outputs->diags->arena, "%s%s%s", folder, ends_with(folder, "/") ? "" : "/", name);
}

static void fail(Outputs *outputs, const char *name, int error) {
    diag_error(outputs->diags, (Span){0}, "cannot write '%s': %s", join(outputs, outputs->folder, name),
               strerror(error));
    outputs->failed = true;
}

/* `path` ends in a slash. */
static bool make_folders(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        bool exists = mkdir(path, 0777) == 0 || errno == EEXIST;
        *slash = '/';
        if (!exists)
            return false;
    }
    return true;
}

Outputs outputs_begin(const char *folder, Diagnostics *diags) {
    Outputs outputs = {.diags = diags, .folder = folder};
    // A relative path starts with a dot, so that no program takes it for an option.
    const char *staging = arena_printf(diags->arena, "%s%s", folder[0] == '/' ? "" : "./", folder);
    if (make_folders(arena_printf(diags->arena, "%s/", folder)))
        outputs.staging = mkdtemp(arena_printf(diags->arena, "%s/.kiln-XXXXXX", staging));
    outputs.failed = !outputs.staging;
    if (outputs.failed)
        diag_error(diags, (Span){0}, "cannot write in the folder '%s': %s", folder, strerror(errno));
    return outputs;
}

Outputs outputs_begin_temporary(Diagnostics *diags) {
    const char *folder = environment("TMPDIR");
    return outputs_begin(folder ? folder : P_tmpdir, diags);
}

const char *outputs_stage(Outputs *outputs, const char *name) {
    if (!outputs->staging)
        return "";
    strings_add(outputs->diags->arena, &outputs->names, name);
    return join(outputs, outputs->staging, name);
}

void outputs_write(Outputs *outputs, const char *name, const void *bytes, size_t length) {
    if (outputs->failed)
        return;
    FILE *file = fopen(outputs_stage(outputs, name), "ab");
    bool written = file && (length == 0 || fwrite(bytes, length, 1, file) == 1);
    if (!file || fclose(file) != 0 || !written)
        fail(outputs, name, errno);
}

void outputs_copy(Outputs *outputs, const char *name, const char *from_path) {
    FILE *from = fopen(from_path, "rb");
    char block[1 << 16];
    while (from && !feof(from) && !ferror(from))
        outputs_write(outputs, name, block, fread(block, 1, sizeof block, from));
    if (!from || ferror(from))
        fail(outputs, name, errno);
    if (from)
        fclose(from);
}

bool outputs_commit(Outputs *outputs) {
    // A folder in a file's place is the one thing that would stop the moves halfway.
    VEC_FOR(name, &outputs->names) {
        struct stat status;
        if (!outputs->failed && lstat(join(outputs, outputs->folder, *name), &status) == 0 && S_ISDIR(status.st_mode))
            fail(outputs, *name, EISDIR);
    }
    VEC_FOR(name, &outputs->names)
        if (!outputs->failed && rename(outputs_stage(outputs, *name), join(outputs, outputs->folder, *name)) != 0)
            fail(outputs, *name, errno);
    outputs_discard(outputs);
    return !outputs->failed;
}

void outputs_discard(Outputs *outputs) {
    if (!outputs->staging)
        return;
    VEC_FOR(name, &outputs->names)
        unlink(outputs_stage(outputs, *name));
    rmdir(outputs->staging);
}
