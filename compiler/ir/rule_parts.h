/* The parts that the verifier's rules are made of. Each reports what is wrong, and then returns false. */
#pragma once

#include "compiler/ir/memory.h"
#include "compiler/ir/op_rules.h"

static inline bool holds(const Op *op, bool truth, const char *problem) {
    return truth || op_reject(op, "%s", problem);
}

static inline bool has_count(const Op *op, const char *what, int found, int wanted) {
    return found == wanted || op_reject(op, "needs %d %s%s, but has %d", wanted, what, wanted == 1 ? "" : "s", found);
}

static inline bool has_type(const Op *op, const char *what, int i, const Value *value, Type wanted) {
    return value->type == wanted ||
           op_reject(op, "needs %s as %s %d, but has %s", type_name(wanted), what, i + 1, type_name(value->type));
}

static inline bool has_attr(const Op *op, AttrKey key) {
    return op_has_attr(op, key) || op_reject(op, "needs the attribute '%s'", attr_info[key].text);
}

static inline Type operand_type(const Op *op, int i) { return op_operand(op, i)->type; }

static inline bool takes(const Op *op, int i, Type type) { return has_type(op, "operand", i, op_operand(op, i), type); }

static inline bool takes_all(const Op *op, int first, int end, Type type) {
    for (int i = first; i < end; i++)
        if (!takes(op, i, type))
            return false;
    return true;
}

static inline bool takes_constant(const Op *op, int i, int64_t least) {
    const Value *value = op_operand(op, i);
    return (value_is_const(value) && type_is_integer(value->type) && (int64_t)value->bits >= least) ||
           op_reject(op, "needs an integer constant of at least %lld as operand %d", (long long)least, i + 1);
}

static inline bool takes_counter(const Op *op, int i) {
    return operand_type(op, i) == TYPE_I32 || takes(op, i, TYPE_I64);
}

static inline bool gives_count(const Op *op, int count) { return has_count(op, "result", op->results.count, count); }

static inline bool gives(const Op *op, Type type) {
    return gives_count(op, 1) && has_type(op, "result", 0, op_result(op, 0), type);
}

static inline bool gives_all(const Op *op, Type type) {
    for (int i = 0; i < op->results.count; i++)
        if (!has_type(op, "result", i, op_result(op, i), type))
            return false;
    return true;
}

/* Whether the operands of `op`, from `first` on, have the types of `values`. */
static inline bool takes_like(const Op *op, int first, const ValueList *values) {
    for (int i = 0; i < values->count; i++)
        if (!takes(op, first + i, values->items[i]->type))
            return false;
    return true;
}

static inline bool is_writable(const Op *op, const Value *array) {
    return holds(op, !array_is_read_only(array), "writes a read-only array");
}

static inline bool takes_element(const Op *op, int array, int offset, Space space) {
    return (array_space(op_operand(op, array)) == space ||
            op_reject(op, "needs a %s array as operand %d", attr_info[ATTR_SPACE].words[space], array + 1)) &&
           takes_counter(op, offset);
}

static inline bool check_async_access(const Op *op) {
    return takes_element(op, 0, 2, SPACE_SHARED) && takes(op, 1, TYPE_BOOL) && gives_count(op, 0);
}

static inline bool signals_mbarrier(const Op *op) {
    int array = signalled_operand(op);
    return takes_element(op, array, array + 1, SPACE_SHARED) && takes(op, array, TYPE_U64);
}

/* In matrix_rules.c. */
bool check_matrix_op(const Op *op);
