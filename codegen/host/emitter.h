/* What the files of the host emitter share. */
#pragma once

#include "codegen/host/expression.h"
#include "codegen/host/host.h"
#include "codegen/host/names.h"

/* A public C function: one kernel with its types chosen. */
typedef struct {
    const char *name;
    const char *entry;  // What takes the parameters as the IR has them: `name` itself, unless the file has structs.
    const Function *fn; // Any instance.
    OpList params;      // Of `fn`.
    VEC(const HostInstance *) instances;
    VEC(Function *) alternatives; // One target's instances.
} CFunction;

typedef VEC(CFunction) CFunctionList;

typedef struct {
    const HostFile *file;
    Arena *arena;
    Helpers helpers;
    Text out;
} HostEmitter;

// ---- signature.c

/* The parameters' names in C, by position. They are the same for every instance, and `names` must be new. */
const char **name_parameters(Names *names, const OpList *params);
/* Ends in a space or a star, ready for the name. */
const char *parameter_type(Arena *arena, const Op *param);
/* Writes `opening`, the items with commas between, and `closing`, wrapping lines under the first item. */
void write_list(Text *out, const char *opening, const char *const *items, int count, const char *closing);
/* Writes `kiln_status NAME(kiln_stream *stream, …)` between `before` and `after`. */
void write_signature(Text *out, const char *before, const char *name, const OpList *params, const char *const *names,
                     const char *after);

// ---- header.c

/* The symbol of the file's `kiln_file`. */
const char *table_symbol(const HostFile *file);
void write_header(const HostFile *file, const CFunctionList *functions, Text *out);

// ---- structs.c

/* Each once. */
StructTypeList functions_records(const CFunctionList *functions, Arena *arena);
/* Of its header, from the generated one. */
const char *record_include_path(const HostFile *file, const StructType *record);
/* The user's header may define any name, so the parameters' names stand in comments. */
void declare_with_structs(Text *out, const CFunction *function);
void write_struct_functions(HostEmitter *e, const CFunctionList *functions);

// ---- plan.c

/* "file:line:column: text" of a check or a require, as a C literal. */
const char *site_message(Arena *arena, const Op *op);
/* A static function, with the public one's parameters, that does what the instance's host code does. */
void write_plan(HostEmitter *e, const HostInstance *instance, const char *name);
/* The statements of a kiln_alternative's `sizes`. */
const char *sizes_body(HostEmitter *e, const Function *fn);

// ---- descriptor.c

/* As in KILN_CODE_SM_80. */
const char *code_enumerator(Arena *arena, const Target *target);
/* The array `kiln_kernels`, in the order of the file's kernels. */
void declare_kernels(HostEmitter *e);
void write_kernels(HostEmitter *e);
void write_descriptor(HostEmitter *e, const CFunction *function);
void write_table(HostEmitter *e, const CFunctionList *functions);
