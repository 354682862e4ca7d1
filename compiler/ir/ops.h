/* The tables of ops and attributes, made from ops.def and attrs.def. */
#pragma once

#include <stddef.h>

typedef enum {
#define OP(name, ...) OP_##name,
#include "compiler/ir/ops.def"
#undef OP
} OpKind;

typedef enum {
    ELEMENTWISE = 1 << 0,     // One result, a pure and total function of the operands.
    COMMUTATIVE = 1 << 1,     //
    MATH = 1 << 2,            // Not correctly rounded.
    ACCESS = 1 << 3,          // Its operands start with an array and a predicate.
    READS = 1 << 4,           //
    WRITES = 1 << 5,          //
    FAULTS = 1 << 6,          //
    PINNED = 1 << 7,          // Never moved, merged or dropped.
    DECLARES_ARRAY = 1 << 8,  // Its result is an array, and has the element's type.
    LOOP = 1 << 9,            // Has a range and an index.
    ACCUMULATES = 1 << 10,    // Belongs to the `reduce` around it.
    COLLECTIVE = 1 << 11,     // Every thread of the warp, or of its scope, must execute it.
    HOST_ONLY = 1 << 12,      // Outside grids and launches.
    THREAD_ONLY = 1 << 13,    // Inside a launch.
    BEFORE_THREADS = 1 << 14, // Gone in thread IR.
    ASYNC = 1 << 15,          // Starts, orders or completes work in flight, so it may read and write any array.
    ASYNC_OP = ASYNC | WRITES | PINNED | THREAD_ONLY, // For ops.def, not for asking.
} OpFlag;

/* What the verifier asks of the types. Up to RULE_FLOAT, the operands and the result all have one type. */
typedef enum {
    RULE_NUMBER,
    RULE_INTEGER,
    RULE_LOGIC, // Integer or bool.
    RULE_FLOAT,
    RULE_COMPARE,
    RULE_SELECT,
    RULE_CAST,
    RULE_BITCAST,
    RULE_OWN,
} TypeRule;

typedef struct {
    const char *text;
    int num_operands;
    TypeRule rule;
    unsigned flags;
} OpInfo;

extern const OpInfo op_info[];
extern const int num_op_kinds;

typedef enum {
#define ATTR(name, ...) ATTR_##name,
#include "compiler/ir/attrs.def"
#undef ATTR
} AttrKey;

typedef enum { ATTR_KIND_FLAG, ATTR_KIND_INTEGER, ATTR_KIND_WORD, ATTR_KIND_TEXT } AttrKind;

typedef struct {
    const char *text;
    AttrKind kind;
    const char *const *words; // Ends in NULL.
} AttrInfo;

extern const AttrInfo attr_info[];
extern const int num_attr_keys;

typedef enum { MONOID_ADD, MONOID_MUL, MONOID_MIN, MONOID_MAX, MONOID_AND, MONOID_OR, MONOID_XOR } Monoid;
typedef enum { ROLE_SCALAR, ROLE_STRIDE, ROLE_DIMENSION, ROLE_GENERIC } Role;
typedef enum { ACCESS_IN, ACCESS_OUT, ACCESS_INOUT } Access;
typedef enum {
    SPACE_DEVICE, // A parameter, or workspace: scratch in the kernel's body. Workspace is 256-byte aligned.
    SPACE_POINT,  // Private to a point of a grid, and not yet placed.
    SPACE_SHARED, // One for each block; rank 1, 16-byte aligned, and declared directly in the launch.
    SPACE_LOCAL,  // One for each thread, likewise.
} Space;
typedef enum { LEVEL_OUTER, LEVEL_INNER } NestLevel;
typedef enum { SCOPE_WARP, SCOPE_BLOCK, SCOPE_CLUSTER } Scope;
typedef enum { PHASE_BOTH, PHASE_ARRIVE, PHASE_WAIT } Phase;
typedef enum { UNIT_WARP, UNIT_GROUP } MatrixUnit;
typedef enum { FILLING_ELEMENTS, FILLING_VECTORS, FILLING_TENSORS } Filling;
typedef enum { QUEUE_COPY, QUEUE_BULK } Queue;

/* The binary op that a monoid applies. */
OpKind monoid_op(Monoid monoid);
