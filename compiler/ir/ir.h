/* The IR: SSA values in structured regions. One form serves every stage; ops.def says what each op means.
 *
 * A function is one kernel with all its generics fixed. Its body is the host's part: the signature, scalar code, and
 * grids, which the scheduler turns into launches. A region may use any value defined before it in a region around it.
 * Everything lives in the module's arena. Read the fields freely, but change links only through these functions. */
#pragma once

#include "compiler/ir/ops.h"
#include "compiler/ir/record.h"
#include "support/diag.h"
#include "support/map.h"

#include <setjmp.h>

typedef struct Module Module;
typedef struct Function Function;
typedef struct Region Region;
typedef struct Op Op;
typedef struct Value Value;
typedef struct Use Use;

enum { MAX_RANK = 8 };

/* An op's result, a region's argument, or a constant. Equal constants of a function are one Value. */
struct Value {
    Type type;
    int id;           // Below the function's num_values: an index for side tables.
    int index;        // Among its op's results or its region's arguments.
    const char *name; // The source's name, interned, or NULL.
    Op *op;           // Of a result.
    Region *region;   // Of an argument.
    Bits bits;        // Of a constant.
    Use *uses;
};

struct Use {
    Value *value;
    Op *user;
    Use *next, **link;
};

typedef VEC(Value *) ValueList;
typedef VEC(Op *) OpList;

typedef struct {
    AttrKey key;
    int64_t number;
    const char *text; // Interned.
} Attr;

struct Op {
    OpKind kind;
    Span span;
    Region *parent;
    Op *prev, *next;
    VEC(Use *) operands;
    ValueList results;
    VEC(Region *) regions;
    VEC(Attr) attrs; // In order of key.
};

struct Region {
    Function *fn;
    Op *owner; // NULL for a function's body.
    ValueList args;
    Op *first, *last;
};

typedef enum {
    STAGE_LOOP,   // The language's scalar meaning.
    STAGE_TILE,   // The same, with variants chosen and a layout on each loop.
    STAGE_THREAD, // Launches, and what one thread does in each.
} Stage;

typedef struct {
    const char *name;
    Type type;
} TypeArg;

/* What a pass did at a place in the source, or why it could not: the text of `kiln explain`. */
typedef struct {
    const char *pass;
    Span span;
    const char *message;
} Remark;

typedef VEC(const StructType *) StructTypeList;

struct Function {
    Module *module;
    const char *name; // The kernel's, interned.
    VEC(TypeArg) type_args;
    StructTypeList records; // The structs in its signature. They live in the diagnostics' arena, and IR text has none.
    Span span;
    Stage stage;
    Region *body;
    int num_values;
    Map constants[NUM_TYPES];
    VEC(Remark) remarks;
    const char *running_pass; // Set by the pipeline, for remarks.
    jmp_buf *too_large;       // If set: where to go rather than make more than max_values values.
    int max_values;
};

struct Module {
    Arena arena;
    Map names;
    Diagnostics *diags;
    VEC(Function *) functions;
};

Module *module_create(Diagnostics *diags);
void module_destroy(Module *module);
const char *module_intern(Module *module, const char *string);
/* With an empty body, at the end of the module. */
Function *function_create(Module *module, const char *name, Span span);
/* The kernel's name and its type arguments, as in `softmax_f32`. Integer alternatives share it. */
const char *function_symbol(const Function *fn);
/* The `param` and `array` ops, by position. */
OpList function_params(const Function *fn, Arena *arena);
/* The struct that an `array` holds, or that a `param` is a field of; else NULL. */
const StructType *param_record(const Op *param);
/* A repeat of the same words at the same place is dropped. */
__attribute__((format(printf, 3, 4))) void function_remark(Function *fn, Span span, const char *format, ...);

// ---- Values

Value *const_bits(Function *fn, Type type, Bits bits);
Value *const_int(Function *fn, Type type, int64_t number); // Converted to the type, a float type too.
Value *const_float(Function *fn, Type type, double number);
static inline Value *const_i64(Function *fn, int64_t number) { return const_int(fn, TYPE_I64, number); }
static inline Value *const_i32(Function *fn, int64_t number) { return const_int(fn, TYPE_I32, number); }
static inline Value *const_bool(Function *fn, bool truth) { return const_bits(fn, TYPE_BOOL, truth); }
Value *const_identity(Function *fn, Monoid monoid, Type type);

static inline bool value_is_const(const Value *value) { return !value->op && !value->region; }
/* Whether it is this integer or bool constant. */
static inline bool value_is_int(const Value *value, int64_t number) {
    return value_is_const(value) && !type_is_float(value->type) && (int64_t)value->bits == number;
}
static inline bool value_is_array(const Value *value) {
    return value->op && op_info[value->op->kind].flags & DECLARES_ARRAY;
}
/* Its defining op if that is of this kind, else NULL. */
static inline Op *value_def(const Value *value, OpKind kind) {
    return value->op && value->op->kind == kind ? value->op : NULL;
}
/* Where it is defined; NULL for a constant. */
static inline Region *value_region(const Value *value) { return value->op ? value->op->parent : value->region; }
static inline bool value_has_one_use(const Value *value) { return value->uses && !value->uses->next; }
/* Whether it is defined in a region of `op`, at any depth. */
bool value_is_inside(const Value *value, const Op *op);
void value_replace(Value *old, Value *with);

// ---- Ops

/* In no region yet: see builder.h. */
Op *op_create(Function *fn, OpKind kind, Span span);
/* Puts an op in a region, taking it from its old one. A NULL `before` is the end. */
void op_move(Op *op, Region *region, Op *before);
/* Removes it with all it holds. Nothing that stays may use its results. */
void op_erase(Op *op);
/* Replaces its only result, which hands its name to an unnamed `with`, and erases it. */
void op_replace(Op *op, Value *with);

static inline Function *op_function(const Op *op) { return op->parent->fn; }
static inline Op *op_parent(const Op *op) { return op->parent->owner; }
static inline bool op_has(const Op *op, unsigned flags) { return (op_info[op->kind].flags & flags) != 0; }
static inline Value *op_operand(const Op *op, int i) { return op->operands.items[i]->value; }
static inline Value *op_result(const Op *op, int i) { return op->results.items[i]; }
static inline Region *op_region(const Op *op, int i) { return op->regions.items[i]; }
/* The nearest op of this kind around it, or NULL. */
Op *op_enclosing(const Op *op, OpKind kind);
/* Whether `op` is `outer` or lies inside it. */
bool op_is_within(const Op *op, const Op *outer);

/* These need an op that is in a region. */
void op_add_operand(Op *op, Value *value);
void op_set_operand(Op *op, int i, Value *value);
void op_remove_operand(Op *op, int i);
Value *op_add_result(Op *op, Type type);
void op_remove_result(Op *op, int i);
Region *op_add_region(Op *op);
Value *region_add_arg(Region *region, Type type);
void region_remove_arg(Region *region, int i);

bool op_has_attr(const Op *op, AttrKey key);
int64_t op_attr(const Op *op, AttrKey key, int64_t absent);
const char *op_text(const Op *op);                     // "" if it has none.
void op_set_attr(Op *op, AttrKey key, int64_t number); // A flag takes 1.
void op_set_text(Op *op, const char *text);
void op_remove_attr(Op *op, AttrKey key);
void op_copy_attrs(Op *to, const Op *from);
bool op_attrs_equal(const Op *a, const Op *b);

static inline Value *loop_lo(const Op *loop) { return op_operand(loop, 0); }
static inline Value *loop_hi(const Op *loop) { return op_operand(loop, 1); }
static inline Region *loop_body(const Op *loop) { return op_region(loop, 0); }
static inline Value *loop_index(const Op *loop) { return loop_body(loop)->args.items[0]; }
/* The loop whose index this is, or NULL. */
static inline Op *value_loop(const Value *value) {
    Op *owner = value->region ? value->region->owner : NULL;
    return owner && op_has(owner, LOOP) && value->index == 0 ? owner : NULL;
}

// ---- Walking

/* The op after `op` in a walk of everything in `root`, outer ops before their regions' ops. NULL at the end. */
Op *op_walk_next(const Op *op, const Region *root);

#define FOR_OPS(op, region) for (Op *op = (region)->first; op; (op) = (op)->next)
/* The body may erase or move `op`. */
#define FOR_OPS_SAFE(op, region)                                                                                       \
    for (Op *op = (region)->first, *op##_next = (op) ? (op)->next : NULL; op;                                          \
         (op) = op##_next, op##_next = (op) ? (op)->next : NULL)
#define FOR_NESTED_OPS(op, region) for (Op *op = (region)->first; op; (op) = op_walk_next(op, region))
#define FOR_USES(use, value) for (Use *use = (value)->uses; use; (use) = (use)->next)
