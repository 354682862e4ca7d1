/* A region as statements of C, or of Metal's dialect of it: its scalar code and control flow. Every value that is named
 * in the source, or used twice, gets a variable. Only the ops that have been added to `needs` are written. */
#pragma once

#include "codegen/host/expression.h"
#include "codegen/host/names.h"
#include "codegen/host/needs.h"

typedef struct Body Body;

/* Spells the other ops. */
typedef struct {
    const char *prefix;                              // Of the source's names.
    Expression (*expression)(Body *b, const Op *op); // Has no text unless the op is a pure expression.
    void (*statement)(Body *b, const Op *op);
} BodyDialect;

/* A dialect that has state of its own puts this first in a larger struct. */
struct Body {
    const BodyDialect *dialect;
    Helpers *helpers;
    Arena *arena;
    Text out;
    int depth;
    Needs needs;
    Names names;
    Expression *spellings; // By value id.
    Overflow overflow;
};

/* It lives in the helpers' arena. */
Body body_create(const Function *fn, const BodyDialect *dialect, Helpers *helpers);
void body_write(Body *b, const Region *region);
__attribute__((format(printf, 2, 3))) void body_line(Body *b, const char *format, ...);

bool body_needs(const Body *b, const Value *value);
Expression body_spell(Body *b, const Value *value);
const char *body_text(Body *b, const Value *value);
const char *body_negation(Body *b, const Value *value);
/* Gives the value a variable's name, for the caller to declare. */
const char *body_name(Body *b, const Value *value);
/* A copy that later assignments do not change. */
const char *body_snapshot(Body *b, Type type, const char *text);
