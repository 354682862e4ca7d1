/* What Kiln writes for the names of Python, NumPy, Triton, JAX and CUDA. They are looked up only once a name has
 * turned out to be unknown, so a program may define any of them. */
#include "compiler/front/resolver.h"
#include "support/strings.h"

#include <string.h>

typedef struct {
    const char *names; // With spaces between them.
    const char *text;
} Row;

/* The text is Kiln's name for the same thing. */
static const Row types[] = {
    {"half float16", "f16"},
    {"bfloat16 nv_bfloat16", "bf16"},
    {"float float32", "f32"},
    {"double float64", "f64"},
    {"int8 char", "i8"},
    {"int16 short", "i16"},
    {"int int32", "i32"},
    {"long int64", "i64"},
    {"uint8", "u8"},
    {"uint16", "u16"},
    {"uint uint32 unsigned", "u32"},
    {"uint64", "u64"},
};

/* The text is advice. */
static const Row values[] = {
    {"True", "write true"},
    {"False", "write false"},
    {"INFINITY Inf", "write inf"},
    {"NAN NaN", "write nan"},
    {"pi M_PI", "it is not built in, so define const PI = 3.141592653589793;"},
    {"None newaxis", "nothing is broadcast: give each array its own indices, as in a[i] * b[j]"},
    {"threadIdx blockIdx blockDim gridDim", "a grid gives the indices, as in grid i in N { ... }"},
};

static const Row functions[] = {
    {"not logical_not", "write !, as in !(a < b)"},
    {"logical_and", "write a && b"},
    {"logical_or", "write a || b"},
    {"where select", "write c ? a : b"},
    {"range arange static_range", "a range is written N or LO..HI, as in i in N, and has no step"},
    {"maximum", "write max(a, b)"},
    {"minimum", "write min(a, b)"},
    {"fmax", "write max(a, b), which propagates NaN"},
    {"fmin", "write min(a, b), which propagates NaN"},
    {"fabs absolute", "write abs(x)"},
    {"rint roundf", "write round(x), which ties to even"},
    {"clip", "write clamp(x, lo, hi)"},
    {"power", "write pow(a, b)"},
    {"ln", "write log(x)"},
    {"popc", "write popcount(x)"},
    {"printf device_print", "write print(\"text\", x)"},
    {"to astype cast", "a cast is a call of the type, as in f32(x)"},
    {"load store", "read and write an element as x[i, j]"},
    {"program_id", "a grid gives the indices, as in grid i in N { ... }"},
    {"atomicAdd atomic_add", "write atomic y[i] += x;"},
    {"dot matmul einsum", "write the sum, as in sum(a[i, k] * b[k, j] for k in K)"},
    {"mean", "it is not built in, so write sum(x[j] for j in N) / N"},
    {"tan", "it is not built in, so write sin(x) / cos(x)"},
    {"log10", "it is not built in, so write log(x) / log(10)"},
    {"exp10", "it is not built in, so write pow(10, x)"},
    {"square", "it is not built in, so write x * x"},
    {"relu", "it is not built in, so write max(x, 0)"},
    {"silu", "it is not built in, so write x * sigmoid(x)"},
    {"isinf", "it is not built in, so write abs(x) == inf"},
    {"asin acos atan atan2 arcsin arccos arctan arctan2 sinh cosh asinh acosh atanh arcsinh arccosh arctanh erfc "
     "erfinv cbrt hypot fmod trunc sign copysign gamma lgamma tgamma gelu softmax rand randn",
     "it is not built in, so define it with fn"},
};

static bool lists(const char *names, const char *name) {
    size_t length = strlen(name);
    for (const char *at = names; *at; at += strspn(at, " ")) {
        size_t found = strcspn(at, " ");
        if (found == length && memcmp(at, name, length) == 0)
            return true;
        at += found;
    }
    return false;
}

static const char *look_up(const Row *rows, int count, const char *name) {
    for (int i = 0; i < count; i++)
        if (lists(rows[i].names, name))
            return rows[i].text;
    return NULL;
}

/* The name without C's decorations: `__expf` is `exp`, and `uint8_t` is `uint8`. */
static const char *stem_of(Resolver *r, const char *name, const char *suffix) {
    name += strspn(name, "_");
    size_t length = strlen(name) - (ends_with(name, suffix) ? strlen(suffix) : 0);
    return ast_intern(&r->program->ast, arena_printf(r->program->arena, "%.*s", (int)length, name));
}

const char *foreign_type(Resolver *r, const char *name) {
    return look_up(types, COUNT_OF(types), stem_of(r, name, "_t"));
}

static const char *function_advice(Resolver *r, const char *name) {
    const char *advice = look_up(functions, COUNT_OF(functions), name), *stem = stem_of(r, name, "f");
    if (advice)
        return advice;
    const Symbol *symbol = map_get(&r->program->builtins.names, stem);
    if (symbol && symbol->builtin)
        return arena_printf(r->program->arena, "did you mean '%s'?", stem);
    return look_up(functions, COUNT_OF(functions), stem);
}

const char *foreign_advice(Resolver *r, const char *name, Want want) {
    const char *type = want == WANT_VALUE ? NULL : foreign_type(r, name);
    if (type)
        return did_you_mean(r->program->arena, type);
    const char *advice = want == WANT_VALUE    ? look_up(values, COUNT_OF(values), name)
                         : want == WANT_CALLEE ? function_advice(r, name)
                                               : NULL;
    return advice ? arena_printf(r->program->arena, "; %s", advice) : NULL;
}

const char *foreign_library(const Resolver *r, const Node *node) {
    while (node->kind == NODE_FIELD)
        node = node_child(node, 0);
    bool is_library = node->kind == NODE_NAME && !scope_find(r, node->text, WANT_VALUE) &&
                      lists("tl triton libdevice np numpy jnp jax lax pl torch F cp math", node->text);
    return is_library ? node->text : NULL;
}
