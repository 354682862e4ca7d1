#include "compiler/ir/print.h"

#include "compiler/ir/memory.h"
#include "support/intern.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

const char *const ir_stage_names[] = {"loop", "tile", "thread", NULL};

typedef struct {
    Text *out;
    Arena arena;
    const char **spellings; // By value id.
    Map names;              // Interns what plain_name gives.
    Map times_named;        // From such a name to an int.
    int num_unnamed;
    int depth;
} Printer;

/* The name as an identifier: `p.mass` is written %p_mass. */
static const char *plain_name(Printer *p, const char *name) {
    char *plain = arena_printf(&p->arena, "%s%s", !*name || isdigit((unsigned char)*name) ? "_" : "", name);
    for (char *at = plain; *at; at++)
        if (isascii(*at) && !isalnum((unsigned char)*at))
            *at = '_';
    return intern(&p->names, plain, strlen(plain));
}

/* A name that was used before gets a suffix: %j, then %j.1. */
static const char *spelling(Printer *p, const Value *value) {
    const char **known = &p->spellings[value->id];
    if (*known)
        return *known;
    if (!value->name)
        return *known = arena_printf(&p->arena, "%d", p->num_unnamed++);
    const char *name = plain_name(p, value->name);
    int *times = map_get(&p->times_named, name);
    if (times)
        return *known = arena_printf(&p->arena, "%s.%d", name, ++*times);
    map_put(&p->times_named, name, ARENA_NEW(&p->arena, int));
    return *known = name;
}

/* Bare constants are bool, i64 or f32. Others look like casts, and a NaN with a payload gives its bits in hex. */
static void print_constant(Text *out, Type type, Bits bits) {
    if (type_is_float(type) && isnan(bits_to_double(type, bits)) && bits != bits_from_double(type, NAN)) {
        text_printf(out, "%s(0x%" PRIx64 ")", type_name(type), bits);
        return;
    }
    bool bare = type == TYPE_BOOL || type == TYPE_I64 || type == TYPE_F32;
    if (!bare)
        text_printf(out, "%s(", type_name(type));
    bits_print(out, type, bits);
    if (!bare)
        text_puts(out, ")");
}

static void print_value(Printer *p, const Value *value) {
    if (value_is_const(value))
        print_constant(p->out, value->type, value->bits);
    else
        text_printf(p->out, "%%%s", spelling(p, value));
}

static void print_definitions(Printer *p, const ValueList *values, int first) {
    for (int i = first; i < values->count; i++) {
        const Value *value = values->items[i];
        text_printf(p->out, "%s%%%s: %s", i > first ? ", " : "", spelling(p, value), type_name(value->type));
    }
}

static void print_operands(Printer *p, const Op *op, int first, int end, const char *lead) {
    for (int i = first; i < end; i++) {
        text_puts(p->out, i > first ? ", " : lead);
        print_value(p, op_operand(op, i));
    }
}

/* store %y[%i, %j] = %v if %ok */
static void print_access(Printer *p, const Op *op) {
    int end = 2 + access_num_indices(op);
    print_operands(p, op, 0, 1, " ");
    print_operands(p, op, 2, end, "[");
    text_puts(p->out, "]");
    print_operands(p, op, end, op->operands.count, " = ");
    if (!value_is_int(access_predicate(op), 1))
        print_operands(p, op, 1, 2, " if ");
}

/* scan %t in 0..%T, %first_carry */
static void print_range(Printer *p, const Op *op) {
    text_printf(p->out, " %%%s", spelling(p, loop_index(op)));
    print_operands(p, op, 0, 1, " in ");
    print_operands(p, op, 1, op->operands.count, "..");
}

static void print_attr(Text *out, const Attr *attr) {
    const AttrInfo *info = &attr_info[attr->key];
    text_printf(out, " %s%s", info->text, info->kind == ATTR_KIND_FLAG ? "" : "=");
    switch (info->kind) {
    case ATTR_KIND_FLAG: break;
    case ATTR_KIND_INTEGER: text_printf(out, "%" PRId64, attr->number); break;
    case ATTR_KIND_WORD: text_puts(out, info->words[attr->number]); break;
    case ATTR_KIND_TEXT: text_quote(out, attr->text); break;
    }
}

static void print_region(Printer *p, const Region *region, int first_arg);

static void print_op(Printer *p, const Op *op) {
    text_printf(p->out, "%*s", 2 * p->depth, "");
    print_definitions(p, &op->results, 0);
    text_printf(p->out, "%s%s", op->results.count ? " = " : "", op_info[op->kind].text);
    if (op_has(op, ACCESS))
        print_access(p, op);
    else if (op_has(op, LOOP))
        print_range(p, op);
    else
        print_operands(p, op, 0, op->operands.count, " ");
    VEC_FOR(attr, &op->attrs)
        print_attr(p->out, attr);
    if (ir_prints_place(op) && op->span.source) {
        text_puts(p->out, " @");
        text_quote(p->out, op->span.source->path);
        text_printf(p->out, ":%d:%d", op->span.line, op->span.column);
    }
    for (int i = 0; i < op->regions.count; i++) {
        text_puts(p->out, i ? " else" : "");
        print_region(p, op_region(op, i), op_has(op, LOOP));
    }
    text_puts(p->out, "\n");
}

static void print_region(Printer *p, const Region *region, int first_arg) {
    if (region->args.count > first_arg) {
        text_puts(p->out, " |");
        print_definitions(p, &region->args, first_arg);
        text_puts(p->out, "|");
    }
    text_puts(p->out, " {\n");
    p->depth++;
    FOR_OPS(op, region)
        if (op->kind != OP_YIELD || op->operands.count)
            print_op(p, op);
    p->depth--;
    text_printf(p->out, "%*s}", 2 * p->depth, "");
}

void ir_print_function(Text *out, const Function *fn) {
    Printer p = {.out = out};
    p.names.arena = p.times_named.arena = &p.arena;
    p.spellings = ARENA_ARRAY(&p.arena, const char *, fn->num_values);
    text_printf(out, "kernel %s", fn->name);
    for (int i = 0; i < fn->type_args.count; i++) {
        TypeArg arg = fn->type_args.items[i];
        text_printf(out, "%s%s=%s", i ? ", " : "<", arg.name, type_name(arg.type));
    }
    text_printf(out, "%s stage=%s", fn->type_args.count ? ">" : "", ir_stage_names[fn->stage]);
    print_region(&p, fn->body, 0);
    text_puts(out, "\n");
    arena_release(&p.arena);
}

void ir_print_module(Text *out, const Module *module) {
    for (int i = 0; i < module->functions.count; i++) {
        text_puts(out, i ? "\n" : "");
        ir_print_function(out, module->functions.items[i]);
    }
}
