/* `print` as a call of printf that writes numbers as bits_print does. The exception is an f64, which gets 16 digits
 * rather than the fewest that identify it. */
#include "codegen/llvm/emitter.h"

#include <math.h>

enum { MAX_ARGS_A_VALUE = 2 };

typedef struct {
    Text format;
    VEC(LLVMValueRef) args;
} Line;

static void add_field(Emitter *e, Line *line, const char *conversion, LLVMValueRef arg) {
    text_puts(&line->format, conversion);
    VEC_PUSH(&e->unit->arena, &line->args, arg);
}

static LLVMValueRef choose_string(Emitter *e, LLVMValueRef condition, const char *yes, const char *no) {
    LLVMValueRef if_true = ll_string(e, yes);
    return ll_select(e, condition, if_true, ll_string(e, no));
}

static LLVMValueRef is_below(Emitter *e, LLVMValueRef x, double limit) {
    return LLVMBuildFCmp(e->builder, LLVMRealOLT, ll_intrinsic(e, "llvm.fabs", &x, 1), ll_float_like(x, limit), "");
}

/* The double x, which holds a narrower float, rounded to the fewest decimal places that give that float back. */
static LLVMValueRef shortest_decimal(Emitter *e, Type type, LLVMValueRef x) {
    Repeat attempt = repeat_begin(e, ll_select(e, is_below(e, x, 1e15), ll_float_like(x, 1), ll_float_like(x, 1e-38)));
    LLVMValueRef scale = attempt.carry, scaled = ll_binary(e, LLVMFMul, x, scale);
    LLVMValueRef decimal = ll_binary(e, LLVMFDiv, ll_intrinsic(e, "llvm.roundeven", &scaled, 1), scale);
    LLVMValueRef back = emit_cast(e, TYPE_F64, type, emit_cast(e, type, TYPE_F64, decimal));
    LLVMValueRef differs = LLVMBuildFCmp(e->builder, LLVMRealONE, back, x, "");
    repeat_end(e, attempt, ll_binary(e, LLVMFMul, scale, ll_float_like(x, 10)), differs);
    return decimal;
}

static void add_float(Emitter *e, Line *line, Type type, LLVMValueRef x) {
    x = emit_cast(e, TYPE_F64, type, x);
    if (type != TYPE_F64)
        x = shortest_decimal(e, type, x);
    LLVMValueRef is_nan = LLVMBuildFCmp(e->builder, LLVMRealUNO, x, x, "");
    add_field(e, line, type == TYPE_F64 ? "%.16g" : "%.15g", ll_select(e, is_nan, ll_float_like(x, NAN), x));
    LLVMValueRef is_whole = LLVMBuildFCmp(e->builder, LLVMRealOEQ, ll_intrinsic(e, "llvm.floor", &x, 1), x, "");
    LLVMValueRef lacks_point = ll_binary(e, LLVMAnd, is_whole, is_below(e, x, type == TYPE_F64 ? 1e16 : 1e15));
    add_field(e, line, "%s", choose_string(e, lacks_point, ".0", ""));
}

static void add_value(Emitter *e, Line *line, const Value *value) {
    LLVMValueRef x = emit_value(e, value);
    if (value->type == TYPE_BOOL)
        add_field(e, line, "%s", choose_string(e, x, "true", "false"));
    else if (type_is_float(value->type))
        add_float(e, line, value->type, x);
    else
        add_field(e, line, type_is_signed(value->type) ? "%lld" : "%llu", emit_cast(e, TYPE_I64, value->type, x));
}

static void send_line(Emitter *e, Line *line) {
    e->dialect->call_printf(e, text_string(&line->format), line->args.items, line->args.count);
    *line = (Line){.format.arena = &e->unit->arena};
}

/* A line is one call, so that threads do not mix their lines, unless it has more values than a call takes. */
void emit_print(Emitter *e, const Op *op) {
    Guard guard = guard_begin(e, emit_operand(e, op, 0));
    Line line = {.format.arena = &e->unit->arena};
    int next = 1;
    for (const char *c = op_text(op); *c; c++) {
        if (*c != '%') {
            text_append(&line.format, c, 1);
        } else if (c[1] == 'v' && next < op->operands.count) {
            if (line.args.count + MAX_ARGS_A_VALUE > e->dialect->max_printf_args)
                send_line(e, &line);
            add_value(e, &line, op_operand(op, next++));
            c++;
        } else {
            text_puts(&line.format, "%%");
            c += c[1] == '%';
        }
    }
    text_puts(&line.format, "\n");
    send_line(e, &line);
    guard_end(e, guard, NULL, 0);
}
