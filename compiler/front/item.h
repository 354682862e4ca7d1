/* What an expression gives while it is lowered. Only scalars reach the IR: tuples and views are taken apart here. */
#pragma once

#include "compiler/front/literal.h"
#include "compiler/ir/ir.h"
#include "grammar/ast.h"

enum { MAX_TUPLE_SIZE = 256 };

typedef enum {
    ITEM_ERROR, // Already reported. Everything accepts it silently: one mistake, one message.
    ITEM_SCALAR,
    ITEM_LITERAL,
    ITEM_TUPLE,
    ITEM_VIEW,
    ITEM_SEMAPHORE,
    ITEM_TYPE, // A scalar type. A tuple's type is a tuple of these.
} ItemKind;

/* An array, or an array of semaphores, with its leading indices. */
typedef struct {
    Value *array;
    Value *indices[MAX_RANK];
    int num_indices;
    Value *in_range;          // Whether all those indices are.
    const StructType *record; // Of an array of structs, whose last axis the source does not see.
    const Field *field;       // Of one such element, if the view is only this field of it.
    const char *read_only;    // The parameter that forbids writes through it, or NULL.
} View;

typedef struct Item Item;
struct Item {
    ItemKind kind;
    Node *node; // Where a message about it points.
    union {
        Value *value;
        Literal literal;
        const View *view;
        Type type;
        struct {
            const Item *components;
            int count;
            int size;                 // Of all components, nested ones too.
            const StructType *record; // If it is a struct, or a struct's type.
        };
    };
};

typedef VEC(Item) ItemList;

static inline Item item_error(void) { return (Item){.kind = ITEM_ERROR}; }
/* An error for NULL. */
static inline Item item_scalar(Node *node, Value *value) {
    return (Item){.kind = value ? ITEM_SCALAR : ITEM_ERROR, .node = node, .value = value};
}
static inline Item item_literal(Node *node, Literal literal) {
    return (Item){.kind = ITEM_LITERAL, .node = node, .literal = literal};
}
static inline Item item_of_type(Type type) { return (Item){.kind = ITEM_TYPE, .type = type}; }

static inline bool item_is_scalar(Item item) { return item.kind == ITEM_SCALAR || item.kind == ITEM_LITERAL; }
static inline const StructType *item_record(Item item) { return item.kind == ITEM_TUPLE ? item.record : NULL; }
/* Of a scalar, a literal alone, or a type. */
static inline Type item_type(Item item) {
    return item.kind == ITEM_SCALAR ? item.value->type : item.kind == ITEM_LITERAL ? item.literal.type : item.type;
}
/* Whether it is a scalar known at compile time, and then its value. */
static inline bool item_is_constant(Item item, Literal *literal) {
    if (item.kind == ITEM_SCALAR && value_is_const(item.value))
        item = item_literal(item.node, literal_from_bits(item.value->type, item.value->bits));
    *literal = item.kind == ITEM_LITERAL ? item.literal : literal_integer(0);
    return item.kind == ITEM_LITERAL;
}
/* Messages about it point at its own source only where the tuple is written out in place. */
static inline Item item_component(Item tuple, int i) {
    Item component = tuple.components[i];
    if (!tuple.node || tuple.node->kind != NODE_TUPLE)
        component.node = tuple.node;
    return component;
}
