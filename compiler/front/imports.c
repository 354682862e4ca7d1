/* Loads a program's files. Each is loaded once, however its path is spelled, so imports may form a cycle. */
#include "compiler/front/program.h"
#include "grammar/parse.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    Program *program;
    Map files; // By interned real path.
} Loader;

/* NULL with errno set if there is no such file. */
static const char *real_path(Program *program, const char *path) {
    char resolved[PATH_MAX];
    return realpath(path, resolved) ? ast_intern(&program->ast, resolved) : NULL;
}

static File *add_file(Loader *loader, const Source *source) {
    Program *program = loader->program;
    File *file = ARENA_NEW(program->arena, File);
    *file = (File){.source = source, .names.arena = program->arena};
    VEC_PUSH(program->arena, &program->files, file);
    if (program->options->files_read)
        VEC_PUSH(program->diags->arena, program->options->files_read, source);
    const char *identity = real_path(program, source->path);
    if (identity)
        map_put(&loader->files, identity, file);
    file->tree = parse_source(&program->ast, source, program->diags);
    return file;
}

/* The first existing candidate, or NULL. */
static const char *search(Program *program, const File *importer, const char *name) {
    if (name[0] == '/')
        return real_path(program, name) ? name : NULL;
    const char *own = importer->source->path, *slash = strrchr(own, '/');
    const char *path = arena_printf(program->arena, "%.*s%s", slash ? (int)(slash + 1 - own) : 0, own, name);
    if (real_path(program, path))
        return path;
    VEC_FOR(dir, &program->options->include_dirs) {
        path = arena_printf(program->arena, "%s/%s", *dir, name);
        if (real_path(program, path))
            return path;
    }
    return NULL;
}

static bool is_header(const Node *import) {
    const char *extension = strrchr(import->text, '.');
    return extension && strcmp(extension, ".h") == 0;
}

static const Source *read_import(Program *program, Arena *arena, const Node *import, const char *path) {
    const Source *source = source_read(arena, path);
    if (!source)
        diag_error(program->diags, import->span, "%s", source_read_problem(arena, "", path));
    return source;
}

/* NULL for a C header, and after an error. */
static File *load_import(Loader *loader, File *importer, const Node *import) {
    Program *program = loader->program;
    const char *name = import->text;
    if (is_header(import) != (node_child(import, 0) != NULL)) {
        if (is_header(import))
            diag_error(program->diags, import->span,
                       "list the names to take from a C header, as in import \"%s\" (WIDTH, Body);", name);
        else
            diag_error(program->diags, import->span,
                       "only a C header, ending in .h, is imported by name; import the whole of '%s'", name);
        return NULL;
    }
    const char *path = search(program, importer, name);
    if (!path) {
        diag_error(program->diags, import->span, "cannot find '%s' beside this file or in any -I directory", name);
        return NULL;
    }
    if (is_header(import)) {
        if (read_import(program, program->arena, import,
                        path)) // Unlike clang, this stops at the limit on a file's size.
            c_header_import(program, importer, import, real_path(program, path));
        return NULL;
    }
    File *known = map_get(&loader->files, real_path(program, path));
    if (known)
        return known;
    const Source *source = read_import(program, program->diags->arena, import, path);
    return source ? add_file(loader, source) : NULL;
}

static void load_imports(Loader *loader, File *file) {
    Program *program = loader->program;
    Map seen = {.arena = program->arena}; // Of paths as written, and of files.
    map_put(&seen, file, file);
    VEC_FOR(item, &file->tree->children) {
        if ((*item)->kind != NODE_IMPORT || (!is_header(*item) && map_get(&seen, (*item)->text)))
            continue;
        if (program->diags->list.count >= DIAG_MAX_MESSAGES)
            return;
        map_put(&seen, (*item)->text, *item);
        File *imported = load_import(loader, file, *item);
        if (imported && !map_get(&seen, imported)) {
            map_put(&seen, imported, imported);
            VEC_PUSH(program->arena, &file->imports, imported);
        }
    }
}

bool program_load(Program *program, const Source *source) {
    int old_errors = program->diags->num_errors;
    Loader loader = {program, {.arena = program->arena}};
    add_file(&loader, source);
    bool parsed = true;
    for (int i = 0; i < program->files.count; i++) {
        parsed &= program->files.items[i]->tree != NULL;
        if (program->files.items[i]->tree)
            load_imports(&loader, program->files.items[i]);
    }
    return parsed && program->diags->num_errors == old_errors;
}
