#include "compiler/ir/ops.h"

#include "support/vec.h"

const OpInfo op_info[] = {
#define OP(name, ...) [OP_##name] = {__VA_ARGS__},
#include "compiler/ir/ops.def"
#undef OP
};
const int num_op_kinds = COUNT_OF(op_info);

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
const AttrInfo attr_info[] = {
#define ATTR(name, ...) [ATTR_##name] = {__VA_ARGS__},
#include "compiler/ir/attrs.def"
#undef ATTR
};
const int num_attr_keys = COUNT_OF(attr_info);

OpKind monoid_op(Monoid monoid) {
    static const OpKind kinds[] = {OP_ADD, OP_MUL, OP_MIN, OP_MAX, OP_AND, OP_OR, OP_XOR};
    return kinds[monoid];
}
