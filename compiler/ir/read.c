#include "compiler/ir/read.h"

#include "compiler/ir/memory.h"
#include "compiler/ir/print.h"
#include "compiler/ir/verify.h"
#include "grammar/kir/tree.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    Op *op;
    Span span;
} Placement;

typedef struct {
    Module *module;
    Arena *scratch;
    Function *fn;
    Map values;                // From an interned spelling to the value that it means here.
    VEC(const char *) scope;   // The keys of `values`, innermost last.
    Map sources;               // From an interned path to its Source.
    VEC(Placement) placements; // Made after verifying, so that errors point into the IR's text.
} Reader;

__attribute__((format(printf, 3, 4))) static bool fail(Reader *r, const KirAtom *at, const char *format, ...) {
    va_list args;
    va_start(args, format);
    diag_error(r->module->diags, at->span, "%s", arena_vprintf(r->scratch, format, args));
    va_end(args);
    return false;
}

/* -1 if it is none of them. */
static int find_word(const char *const *words, const KirAtom *atom) {
    for (int i = 0; atom->kind == KIR_WORD && words[i]; i++)
        if (strcmp(words[i], atom->text) == 0)
            return i;
    return -1;
}

static bool read_type(Reader *r, const KirAtom *atom, Type *type) {
    return type_from_name(atom->text, type) || fail(r, atom, "unknown type '%s'", atom->text);
}

// ---- Constants

static bool parse_integer(const char *text, Type type, Bits *bits) {
    char *end = NULL;
    errno = 0;
    *bits = type_is_signed(type) ? (Bits)strtoll(text, &end, 10) : strtoull(text, &end, 10);
    return !errno && !*end && bits_wrap(type, *bits) == *bits && (type_is_signed(type) || *text != '-');
}

static bool parse_constant(const char *text, Type type, Bits *bits) {
    char *end = NULL;
    if (type == TYPE_BOOL) {
        *bits = strcmp(text, "true") == 0;
        return *bits || strcmp(text, "false") == 0;
    }
    if (strncmp(text, "0x", 2) == 0) {
        errno = 0;
        uint64_t raw = strtoull(text, &end, 16);
        *bits = bits_wrap(type, raw);
        return !errno && raw >> (8 * type_bytes(type) - 1) <= 1;
    }
    if (!type_is_float(type))
        return parse_integer(text, type, bits);
    *bits = bits_from_double(type, strtod(text, &end));
    return !*end && (!isinf(bits_to_double(type, *bits)) || strstr(text, "inf"));
}

static Type bare_type(const char *text) {
    if (*text == 't' || *text == 'f')
        return TYPE_BOOL;
    return strncmp(text, "0x", 2) != 0 && strpbrk(text, ".eEn") ? TYPE_F32 : TYPE_I64;
}

static bool read_integer(Reader *r, const KirAtom *atom, int64_t least, int64_t most, int64_t *number) {
    Bits bits = 0;
    bool parsed = atom->kind == KIR_LITERAL && parse_integer(atom->text, TYPE_I64, &bits);
    *number = (int64_t)bits;
    return (parsed && *number >= least && *number <= most) ||
           fail(r, atom, "'%s' is not a fitting integer", atom->text);
}

// ---- Values

static bool define(Reader *r, const KirAtom *atom, Value *value) {
    const char *spelling = module_intern(r->module, atom->text);
    if (map_get(&r->values, spelling))
        return fail(r, atom, "%%%s is already defined", spelling);
    map_put(&r->values, spelling, value);
    VEC_PUSH(r->scratch, &r->scope, spelling);
    if (!isdigit((unsigned char)*spelling))
        value->name = module_intern(r->module, arena_strndup(r->scratch, spelling, strcspn(spelling, ".")));
    return true;
}

static bool add_operand(Reader *r, Op *op, const KirItem *item) {
    const char *text = item->atom.text;
    if (item->atom.kind == KIR_VALUE) {
        Value *value = map_get(&r->values, module_intern(r->module, text));
        if (value)
            op_add_operand(op, value);
        return value || fail(r, &item->atom, "%%%s is not defined here", text);
    }
    Type type = bare_type(text);
    Bits bits = 0;
    if (item->tag.kind != KIR_NONE && !read_type(r, &item->tag, &type))
        return false;
    if (!parse_constant(text, type, &bits))
        return fail(r, &item->atom, "%s is not a value of %s", text, type_name(type));
    op_add_operand(op, const_bits(r->fn, type, bits));
    return true;
}

// ---- Ops

static bool check_form(Reader *r, const Op *op, const KirOp *node) {
    static const char *const examples[] = {"%a, %b", "%array[%i]", "%i in 0..%n"};
    KirForm form = op_has(op, ACCESS) ? KIR_ACCESS : op_has(op, LOOP) ? KIR_RANGE : KIR_PLAIN;
    return node->form == form || fail(r, &node->name, "'%s' takes operands like %s", node->name.text, examples[form]);
}

static bool read_operands(Reader *r, Op *op, const KirOp *node) {
    const KirItem always = {.atom = {.kind = KIR_LITERAL, .text = "true"}};
    for (int i = 0; i < node->operands.count; i++) {
        if (!add_operand(r, op, &node->operands.items[i]))
            return false;
        if (i == 0 && node->form == KIR_ACCESS &&
            !add_operand(r, op, node->predicate.atom.kind == KIR_NONE ? &always : &node->predicate))
            return false;
    }
    if (node->form != KIR_ACCESS || !value_is_array(access_array(op)) || node->num_indices == access_num_indices(op))
        return true;
    const KirAtom *array = &node->operands.items[0].atom;
    return fail(r, array, "%%%s has %d indices here, but needs %d", array->text, node->num_indices,
                access_num_indices(op));
}

static bool read_word_attr(Reader *r, Op *op, AttrKey key, const KirAtom *atom) {
    const char *const *words = attr_info[key].words;
    int found = find_word(words, atom);
    if (found >= 0) {
        op_set_attr(op, key, found);
        return true;
    }
    Text list = {.arena = r->scratch};
    for (int i = 0; words[i]; i++)
        text_printf(&list, "%s%s", i ? ", " : "", words[i]);
    return fail(r, atom, "'%s' must be one of: %s", attr_info[key].text, text_string(&list));
}

static bool read_attr(Reader *r, Op *op, const KirItem *item) {
    const char *name = item->atom.text;
    int found = 0;
    while (found < num_attr_keys && strcmp(attr_info[found].text, name) != 0)
        found++;
    if (found == num_attr_keys)
        return fail(r, &item->atom, "unknown attribute '%s'", name);
    AttrKey key = (AttrKey)found;
    AttrKind kind = attr_info[key].kind;
    if (op_has_attr(op, key))
        return fail(r, &item->atom, "'%s' is given twice", name);
    if ((kind == ATTR_KIND_FLAG) != (item->tag.kind == KIR_NONE))
        return fail(r, &item->atom, "'%s' %s value", name, kind == ATTR_KIND_FLAG ? "takes no" : "needs a");
    if (kind == ATTR_KIND_WORD)
        return read_word_attr(r, op, key, &item->tag);
    if (kind == ATTR_KIND_TEXT) {
        op_set_text(op, item->tag.text);
        return item->tag.kind == KIR_STRING || fail(r, &item->tag, "'%s' needs a quoted string", name);
    }
    int64_t number = 1;
    if (kind == ATTR_KIND_INTEGER && !read_integer(r, &item->tag, INT64_MIN, INT64_MAX, &number))
        return false;
    op_set_attr(op, key, number);
    return true;
}

static const Source *source_at(Reader *r, const char *path) {
    path = module_intern(r->module, path);
    Source *source = map_get(&r->sources, path);
    if (!source) {
        source = ARENA_NEW(&r->module->arena, Source);
        source->path = path;
        map_put(&r->sources, path, source);
    }
    return source;
}

static bool read_place(Reader *r, Op *op, const KirPlace *place) {
    bool given = place->path.kind != KIR_NONE;
    if (!ir_prints_place(op))
        return !given || fail(r, &place->path, "'%s' takes no place", op_info[op->kind].text);
    int64_t line = 0, column = 0;
    if (given &&
        !(read_integer(r, &place->line, 0, INT_MAX, &line) && read_integer(r, &place->column, 0, INT_MAX, &column)))
        return false;
    Span span = {given ? source_at(r, place->path.text) : NULL, (int)line, (int)column, 0};
    VEC_PUSH(r->scratch, &r->placements, (Placement){op, span});
    return true;
}

static bool read_op(Reader *r, Region *region, const KirOp *node);

/* `index` names a loop's index, or is NULL. */
static bool read_region(Reader *r, Region *region, const KirRegion *node, const KirAtom *index) {
    int outer_scope = r->scope.count;
    if (index && !define(r, index, region_add_arg(region, loop_lo(region->owner)->type)))
        return false;
    VEC_FOR(arg, &node->args) {
        Type type = TYPE_BOOL;
        if (!read_type(r, &arg->tag, &type) || !define(r, &arg->atom, region_add_arg(region, type)))
            return false;
    }
    VEC_FOR(op, &node->ops)
        if (!read_op(r, region, *op))
            return false;
    if (!region->last || region->last->kind != OP_YIELD)
        op_move(op_create(r->fn, OP_YIELD, node->end), region, NULL);
    while (r->scope.count > outer_scope)
        map_put(&r->values, r->scope.items[--r->scope.count], NULL);
    return true;
}

static bool read_op(Reader *r, Region *region, const KirOp *node) {
    int kind = 0;
    while (kind < num_op_kinds && strcmp(op_info[kind].text, node->name.text) != 0)
        kind++;
    if (kind == num_op_kinds)
        return fail(r, &node->name, "unknown op '%s'", node->name.text);
    Op *op = op_create(r->fn, (OpKind)kind, node->name.span);
    op_move(op, region, NULL);
    if (!check_form(r, op, node) || !read_operands(r, op, node) || !read_place(r, op, &node->place))
        return false;
    VEC_FOR(attr, &node->attrs)
        if (!read_attr(r, op, attr))
            return false;
    VEC_FOR(inner, &node->regions)
        if (!read_region(r, op_add_region(op), inner, node->form == KIR_RANGE ? &node->index : NULL))
            return false;
    VEC_FOR(result, &node->results) {
        Type type = TYPE_BOOL;
        if (!read_type(r, &result->tag, &type) || !define(r, &result->atom, op_add_result(op, type)))
            return false;
    }
    return true;
}

// ---- Kernels

/* Names reach generated code, where only an identifier is safe. */
static bool is_name(Reader *r, const KirAtom *atom) {
    return (!isdigit((unsigned char)*atom->text) && *atom->text != '-') || fail(r, atom, "expected a name");
}

static bool read_stage(Reader *r, const KirOp *node) {
    VEC_FOR(attr, &node->attrs) {
        int stage = find_word(ir_stage_names, &attr->tag);
        if (strcmp(attr->atom.text, "stage") != 0 || stage < 0)
            return fail(r, &attr->atom, "expected stage=loop, stage=tile or stage=thread");
        r->fn->stage = (Stage)stage;
    }
    return true;
}

static bool read_kernel(Reader *r, const KirOp *node) {
    r->fn = function_create(r->module, node->index.text, node->index.span);
    r->values = (Map){.arena = r->scratch};
    r->scope.count = r->placements.count = 0;
    VEC_FOR(item, &node->operands) {
        TypeArg arg = {.name = module_intern(r->module, item->atom.text)};
        if (!is_name(r, &item->atom) || !read_type(r, &item->tag, &arg.type))
            return false;
        VEC_PUSH(&r->module->arena, &r->fn->type_args, arg);
    }
    if (!is_name(r, &node->index) || !read_stage(r, node) ||
        !read_region(r, r->fn->body, &node->regions.items[0], NULL) || !ir_verify_function(r->fn))
        return false;
    VEC_FOR(placement, &r->placements)
        placement->op->span = placement->span;
    return true;
}

bool ir_read_module(Module *module, const Source *source) {
    Arena scratch = {0};
    Reader r = {.module = module, .scratch = &scratch, .sources = {.arena = &scratch}};
    KirOps kernels = {0};
    bool parsed = kir_parse_source(&scratch, module->diags, source, &kernels), valid = parsed;
    for (int i = 0; parsed && i < kernels.count; i++)
        valid &= read_kernel(&r, kernels.items[i]);
    arena_release(&scratch);
    return valid;
}
