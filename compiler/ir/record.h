/* A C struct of scalars, laid out as the C compiler does.
 *
 * The IR has no struct values. An array of structs is an array of `unit`s with one more axis, and a struct that is
 * passed by value is a `param` for each field. The `record` attribute of those ops tells the launcher and the command
 * line what they stand for. So `struct { double x; int id; }[N]` is `i32[N, 4]`: x is units 0 and 1, and id unit 2. */
#pragma once

#include "compiler/ir/type.h"
#include "support/vec.h"

typedef struct {
    const char *name;
    Type type;
    int offset_bytes;
} Field;

typedef struct {
    const char *name;
    const char *c_name;         // `Body`, or `struct Body`.
    const char *canonical_name; // The same for all its typedefs.
    const char *header;         // An absolute path.
    int bytes;
    Type unit; // The fields' type if they have one and are aligned to it; else an integer that no two fields share.
    VEC(Field) fields;
} StructType;

static inline int record_units(const StructType *record) { return record->bytes / type_bytes(record->unit); }
/* NULL if it has none of that name. */
const Field *record_field(const StructType *record, const char *name);
/* Sets `unit` from the rest, for a struct whose address is a multiple of so many bytes. */
void record_choose_unit(StructType *record, int alignment_bytes);
