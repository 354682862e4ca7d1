/* The state of name resolution, shared by its files. */
#pragma once

#include "compiler/front/program.h"
#include "compiler/front/words.h"

/* What encloses the statement in hand. */
typedef struct {
    enum { IN_KERNEL_BODY, IN_GRID, IN_FUNCTION } body;
    const Node *fence;    // The nearest grid, each or function: no `break` and no assignment of a `var` crosses it.
    int fence_level;      // The number of local declarations outside the fence.
    bool in_loop;         // There is a scan or a while inside the fence,
    bool fenced_loop;     // or outside it.
    const Node *function; // The innermost.
} Context;

typedef struct {
    Program *program;
    const File *file;
    Symbol *item;      // The top-level one in hand.
    SymbolList locals; // The open declarations, outermost first.
    Map innermost;     // From a name to the last of them that has it.
    Map undeclared;    // From a name that was assigned with no declaration to the item where that was reported.
    Context context;
} Resolver;

/* A call skips variables, and a type skips all else, so neither is hidden by them. */
typedef enum { WANT_VALUE, WANT_CALLEE, WANT_TYPE } Want;

// ---- scope.c

/* Reports an error at the node, which will not be lowered. */
__attribute__((format(printf, 3, 4))) void resolver_reject(Resolver *r, Node *node, const char *format, ...);
/* Declares the node's name until scope_close. */
Symbol *scope_declare(Resolver *r, Node *node, SymbolKind kind);
/* The same, and reports a name that has been declared since `level`. */
Symbol *scope_declare_once(Resolver *r, Node *node, SymbolKind kind, int level);
static inline int scope_level(const Resolver *r) { return r->locals.count; }
void scope_close(Resolver *r, int level);
/* What the name means here, or NULL. */
Symbol *scope_find(const Resolver *r, const char *name, Want want);
/* Gives the node its symbol and returns it, or rejects the node and returns NULL. */
Symbol *scope_bind(Resolver *r, Node *node, Want want);
/* Whether an assignment to the name lacks a declaration. A built-in function, such as `sum`, is none. */
bool scope_lacks(const Resolver *r, const char *name);
/* Reports the target of such an assignment. The item's later uses of the name are rejected with no message. */
void scope_reject_undeclared(Resolver *r, Node *target);
/* "a const", "a kernel" and so on. */
const char *symbol_describe(const Symbol *symbol);

// ---- foreign_names.c: the names of other languages

/* The Kiln type that the name stands for, or NULL. */
const char *foreign_type(Resolver *r, const char *name);
/* The end of a message that says what Kiln writes for the name, or NULL. */
const char *foreign_advice(Resolver *r, const char *name, Want want);
/* The `np` of `np` or `np.linalg`, if the program has no such name; else NULL. */
const char *foreign_library(const Resolver *r, const Node *node);

// ---- resolve_expression.c

void resolve_expression(Resolver *r, Node *node);
/* A call that stands alone. */
void resolve_call_statement(Resolver *r, Node *call);
/* A side of a `dma`: the one place for slices. */
void resolve_window(Resolver *r, Node *node);
/* Leaves the binders declared. */
void resolve_binders(Resolver *r, Node *binders, BinderPlace place);
/* A scalar type, or a tuple of types. NULL is ignored. */
void resolve_value_type(Resolver *r, Node *type);

// ---- resolve_statement.c

void resolve_block(Resolver *r, Node *block);

// ---- resolve.c

void resolve_function(Resolver *r, Symbol *function);
/* Checks the rank, the element type and the layout, but not the sizes. */
void resolve_array_type(Resolver *r, Node *type);

// ---- words.c

void resolve_words(Resolver *r, Node *binder, BinderPlace place);
