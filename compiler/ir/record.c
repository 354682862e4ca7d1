#include "compiler/ir/record.h"

#include <string.h>

const Field *record_field(const StructType *record, const char *name) {
    VEC_FOR(field, &record->fields)
        if (strcmp(field->name, name) == 0)
            return field;
    return NULL;
}

void record_choose_unit(StructType *record, int alignment_bytes) {
    static const Type integers[] = {[1] = TYPE_U8, [2] = TYPE_I16, [4] = TYPE_I32, [8] = TYPE_I64};
    Type first = record->fields.items[0].type;
    int multiples = alignment_bytes | record->bytes;
    bool alike = true;
    VEC_FOR(field, &record->fields) {
        multiples |= field->offset_bytes | type_bytes(field->type);
        alike &= field->type == first;
    }
    int unit_bytes = multiples & -multiples;
    record->unit = alike && unit_bytes == type_bytes(first) ? first : integers[unit_bytes];
}
