/* The inner loop of both the interpreter and the simulator. */
#include "compiler/interp/program.h"

#include "compiler/ir/eval.h"

#include <math.h>

typedef union {
    float number;
    uint32_t bits;
} Single;

typedef union {
    double number;
    Bits bits;
} Double;

static inline float to_f32(Bits bits) { return (Single){.bits = (uint32_t)bits}.number; }
static inline double to_f64(Bits bits) { return (Double){.bits = bits}.number; }
static inline Bits from_f32(float number) { return (Single){.number = number}.bits; }
static inline Bits from_f64(double number) { return (Double){.number = number}.bits; }
static inline Bits from_i32(Bits raw) { return (Bits)(int64_t)(int32_t)raw; }

/* Equal numbers have equal bits, but for the two zeros, of which the greater has no sign. */
static inline Bits max_f32(Bits a, Bits b) {
    if (to_f32(a) == to_f32(b))
        return a & b;
    return to_f32(a) > to_f32(b) || isnan(to_f32(a)) ? a : b;
}

static Bits flush(Bits f32) {
    return fpclassify(to_f32(f32)) == FP_SUBNORMAL ? from_f32(copysignf(0, to_f32(f32))) : f32;
}

static Bits evaluate(const Step *step, Bits a, Bits b, Bits c) {
    return eval_elementwise(step->kind, step->type, step->operand_type, (Bits[]){a, b, c});
}

/* r(m) of the running rule. */
static double finite_clamp(Type type, Bits maximum) {
    double value = bits_to_double(type, maximum);
    return isinf(value) ? copysign(bits_to_double(type, bits_largest_finite(type)), value) : value;
}

static Bits rescale(Bits sum, Type type, Bits old_maximum, Bits maximum) {
    if (old_maximum == maximum)
        return sum;
    return from_f64(to_f64(sum) * exp(finite_clamp(type, old_maximum) - finite_clamp(type, maximum)));
}

const Step *program_execute(const Step *step, Bits *slots, LoopPolicy loops) {
    for (;;) {
        Bits a = slots[step->a], b = slots[step->b], c = slots[step->c], *result = &slots[step->result];
        bool jumps = false;
        switch ((StepCode)step->code) {
#define SHORTCUT(name, kind, operand_types, types, value)                                                              \
    case STEP_##name: *result = (value); break;
#include "compiler/interp/shortcuts.def"
#undef SHORTCUT
        case STEP_EVALUATE: *result = evaluate(step, a, b, c); break;
        case STEP_FLUSHED: *result = flush(evaluate(step, flush(a), flush(b), flush(c))); break;
        case STEP_MOVE: *result = a; break;
        case STEP_CONSTANT: *result = step->constant; break;
        case STEP_RESCALE: *result = rescale(*result, step->operand_type, a, b); break;
        case STEP_JUMP: jumps = true; break;
        case STEP_JUMP_UNLESS: jumps = !a; break;
        case STEP_SKIP_LOOP: jumps = (int64_t)a >= (int64_t)b; break;
        case STEP_NEXT_INDEX: jumps = (int64_t)++*result < (int64_t)a && b && loops == LOOPS_GO_ON; break;
        case STEP_REPEAT: jumps = a && loops == LOOPS_GO_ON; break;
        case STEP_EFFECT:
        case STEP_ENTER_POINTS:
        case STEP_END_POINT:
        case STEP_LEAVE_POINTS:
        case STEP_END: return step;
        }
        if (jumps)
            step += step->target;
        else
            step++;
    }
}
