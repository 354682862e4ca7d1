/* Lowering: checks the types of a resolved kernel, inlines its calls and builds its loop IR, in one walk.
 *
 * A function that returns an Item gives ITEM_ERROR after a mistake, and one that returns a Value gives NULL. Lowering
 * goes on, to find other mistakes, but the IR is then not used. */
#pragma once

#include "compiler/front/program.h"
#include "compiler/ir/memory.h"

enum {
    MAX_LOWERING_DEPTH = 2000, // Expressions and statements within each other, through inlined calls too.
    MAX_REGION_DEPTH = 256,    // Loops and conditions within each other.
    MAX_GRID_LOOPS = 1024,     // Scheduling weighs each loop of a grid against the others.
    MAX_KERNEL_WORK = 500000,  // Syntax nodes visited and values made, for one combination of generics,
    MAX_TOTAL_WORK = 2000000,  // and for the whole program.
    MAX_COMBINATIONS = 1024,   // Of one kernel's generics.
};

typedef struct Call Call;
struct Call {
    const Node *node;
    const Call *caller;
};

typedef struct {
    Program *program;
    Arena *arena;
    Builder b;
    const Call *call;     // The innermost that is being inlined.
    const char *instance; // The generics in force, for a note; NULL if there are none.
    enum { AT_HOST, AT_FIRST_RANGE, AT_POINT } where;
    bool dead;    // A constant condition rules this code out. Its types are checked, but not its sizes.
    bool failed;  //
    Value *broke; // Whether the statement just lowered has left the nearest loop.
    int depth, region_depth, grid_loops;
    int64_t work;
} Lowering;

// ---- lowering.c: messages, limits and regions

Lowering lowering_start(Program *program, Function *fn);
/* Ends the function's body with a yield of these values. */
void lowering_finish(Lowering *l, ValueList results);
/* Reports an error with the calls that led to it, unless the node has had one. Returns an error item. */
__attribute__((format(printf, 3, 4))) Item lowering_error(Lowering *l, Node *node, const char *format, ...);
/* Counts work. False once any limit has been passed. */
bool lowering_spend(Lowering *l, Node *node, int work);
/* Brackets the lowering of a node, whose span the new ops get. False, with nothing to leave, if it is to be skipped. */
bool lowering_enter(Lowering *l, Node *node, Span *outer);
void lowering_leave(Lowering *l, Span outer);
/* Moves the cursor into a new region, and back. */
Builder lowering_enter_region(Lowering *l, Node *node, Region *region);
void lowering_leave_region(Lowering *l, Builder outer);
__attribute__((format(printf, 3, 4))) void lowering_check(Lowering *l, Value *condition, const char *format, ...);
/* Makes nothing if the condition is the constant true. */
void lowering_require(Lowering *l, Value *condition, const char *message);

/* An `if` op under construction. */
typedef struct {
    Op *op;
    Builder outer;
    bool outer_dead;
} Branch;

typedef enum { SIDE_TRUE, SIDE_FALSE } Side;
typedef enum { MERGE_BY_IF, MERGE_BY_SELECT } Merge;

/* Leaves the cursor on the true side. */
Branch branch_begin(Lowering *l, Node *node, Value *condition);
void branch_switch(Lowering *l, const Branch *branch, Side side);
/* Returns the merged values, with the cursor after the branch. A constant condition leaves only its side, and
 * MERGE_BY_SELECT leaves no `if` where both sides are plain arithmetic. */
ValueList branch_end(Lowering *l, const Branch *branch, ValueList yes, ValueList no, Merge merge);

// ---- convert.c: items and their types

/* "an f32", "a tuple of 2" and so on. */
const char *item_describe(Lowering *l, Item item);
Item item_tuple(Lowering *l, Node *node, ItemList components);
/* A plain tuple if the record is NULL. */
Item item_struct(Lowering *l, Node *node, ItemList fields, const StructType *record);
/* Reports anything but a scalar or a literal. `role` completes "… must be a scalar". */
bool item_expect_scalar(Lowering *l, Item item, const char *role);
/* By the rules of assignment. `like` is a type, a scalar, or a tuple of them. */
Item item_convert(Lowering *l, Item item, Item like);
Value *item_to_type(Lowering *l, Item item, Type type);
Item item_cast(Lowering *l, Item item, Type type);
/* Gives each literal in it the type that it has alone. */
Item item_settle(Lowering *l, Item item);
/* The same, with small types widened, except in a struct. Only scalars and tuples of them pass. */
Item item_widen(Lowering *l, Item item, const char *role);
Value *item_condition(Lowering *l, Item item);
/* Any integer, as an i64. */
Value *item_index(Lowering *l, Item item, const char *role);
/* Appends the scalars of a settled item. */
void item_flatten(Lowering *l, Item item, ValueList *values);
/* An item shaped like `like`, of the values that `*next` points at and is moved past. */
Item item_rebuild(Lowering *l, Item like, Value *const **next);
/* Gives the unnamed IR values in it this name. */
void item_name(Lowering *l, Item item, const char *name);

// ---- operators.c

/* The type in which these numbers meet. `what` names the operation in messages. */
bool common_type(Lowering *l, Node *node, const char *what, const Item *operands, int count, Type *type);
/* Applies an elementwise op by the language's rules of widening. */
Item lower_arithmetic(Lowering *l, Node *node, const char *what, OpKind kind, const Item *operands);
/* Any binary operator but && and ||. */
Item lower_operator(Lowering *l, Node *node, Operator op, Item left, Item right);
Item lower_unary_operator(Lowering *l, Node *node, Item operand);

// ---- expression.c

Item lower_expression(Lowering *l, Node *node);
ItemList lower_expressions(Lowering *l, const Node *list);
Item lower_const(Lowering *l, Symbol *symbol);
/* After an error it is the constant false, so that what it guards can still be checked. */
Value *lower_condition(Lowering *l, Node *node);

// ---- call.c and builtins.c

/* Inlines a function, a built-in or a cast: the one that `call` names. */
Item lower_application(Lowering *l, Node *call, ItemList arguments);
Item lower_function_body(Lowering *l, const Symbol *function);
Item lower_builtin(Lowering *l, Node *call, ItemList arguments);
void lower_print(Lowering *l, Node *call);

// ---- shapes.c: arguments against parameters

/* Gives the callee's parameters their arguments, infers its dimensions and the generics that await a value, and tests
 * the sizes. False after an error. */
bool bind_arguments(Lowering *l, Node *call, ItemList arguments);

// ---- kernel.c and kernel_call.c

/* A generic's types or literals. Empty after an error. */
ItemList generic_alternatives(Lowering *l, Node *generic);
const char *alternatives_text(Lowering *l, ItemList alternatives);
/* Whether two types, or two literals, are the same. */
bool alternative_is(Item alternative, Item given);
/* Gives the generic one of its alternatives. */
void generic_choose(Lowering *l, Symbol *generic, Item alternative);
/* Adds a function for each combination of the generics. `spare` takes what is built only to be checked. */
void lower_kernel(Program *program, Module *module, Module *spare, const Symbol *kernel);
/* Adds a function for a `fn`, if all its parameters have scalar types. */
void lower_scalar_function(Program *program, Module *module, const Symbol *function);
void lower_kernel_call(Lowering *l, Node *call);

// ---- access.c: arrays

static inline int view_rank(const View *view) {
    return array_rank(view->array) - view->num_indices - (view->record != NULL);
}
/* A scalar type, or a struct's. */
Item view_element_type(Lowering *l, const View *view);
/* The name of one of those. */
static inline const char *element_name(Item type) {
    return item_record(type) ? type.record->name : type_name(type.type);
}
static inline bool elements_agree(Item a, Item b) {
    return item_record(a) == item_record(b) && (item_record(a) || a.type == b.type);
}
/* These take a view of one element. */
Item view_load(Lowering *l, Node *node, const View *element);
void view_store(Lowering *l, const View *element, Item value);
static inline Value *view_size(const View *view, int axis) { return array_size(view->array, view->num_indices + axis); }
Item view_item(Lowering *l, Node *node, View view);
/* The view or the semaphores that an expression names, with a message for anything else. */
Item lower_subscripted(Lowering *l, Node *node, int num_subscripts);
/* Adds one index, with its check. */
bool view_subscript(Lowering *l, View *view, Node *subscript);
bool view_expect_writable(Lowering *l, Node *node, const View *view);
/* An element's value, a view, or a semaphore. */
Item lower_subscript(Lowering *l, Node *node);
/* A view of one element that may be written. */
Item lower_element_target(Lowering *l, Node *node);
Item lower_atomic_update(Lowering *l, Node *node);
/* A shape's size: an i64 that is not a negative constant. */
Value *lower_size(Lowering *l, Node *node);
void lower_scratch_declaration(Lowering *l, Node *node);

// ---- warnings.c

void warn_of_negative_index(Lowering *l, const Node *subscript, const Value *index);
/* `lo` is the value of the range's start. */
void warn_of_backward_range(Lowering *l, const Node *binder, const Value *lo);

// ---- structs.c

Item struct_type_of(Lowering *l, const StructType *record);
Item struct_of_values(Lowering *l, Node *node, const StructType *record, ValueList values);
/* The field that `access` names, of a struct or of a view of one. NULL after an error. */
const Field *struct_find_field(Lowering *l, Node *access, Item base);
Item struct_with_field(Lowering *l, Item whole, const Field *field, Item value);
/* Whether this array type has room for the axis that a struct adds. */
bool struct_expect_rank(Lowering *l, Node *type, Item element);
/* A plain view of one of the units that a field of an element takes. */
View struct_unit(Lowering *l, const View *element, const Field *field, int part);
/* Of the view's field if it has one, else of all fields. */
Item struct_load(Lowering *l, Node *node, const View *element);
void struct_store(Lowering *l, const View *element, Item value);

// ---- transfer.c

void lower_semaphore_declaration(Lowering *l, Node *node);
void lower_dma_statement(Lowering *l, Node *node);
void lower_wait_statement(Lowering *l, Node *node);

// ---- statement.c, control.c and reduction.c

void lower_statement(Lowering *l, Node *node);
void lower_statements(Lowering *l, Node *const *statements, int count);
/* Runs the statements if the condition holds, else `otherwise` (or NULL), and merges the vars that they assign. */
void lower_guarded(Lowering *l, Value *condition, Node *const *statements, int count, Node *otherwise);
/* Makes the binder's loop, with its schedule words, and gives the binder its index. */
Op *lower_binder(Lowering *l, Node *binder, OpKind kind);
void lower_loop_statement(Lowering *l, Node *node);
/* A REDUCTION, or a RELAXED around one. */
Item lower_reduction_expression(Lowering *l, Node *node);
