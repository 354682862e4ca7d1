/* Executes a function's body: the host's part at every stage, and the points of loop IR and tile IR, in order. */
#include "compiler/interp/interp.h"

#include "compiler/interp/transfers.h"
#include "support/numbers.h"

#include <assert.h>
#include <inttypes.h>

/* A grid or an each under way. What happened between its start and its current point's start was another point's. */
typedef struct {
    Moment loop_start, point_start;
} Points;

typedef struct {
    Run *run;
    const Program *program;
    Bits *slots;
    VEC(Points) nest; // Outermost first; empty on the host.
    Flights flights;
    bool rehearsing; // Only the host's part runs, to find any refusal before an array changes.
    LaunchHook *launch;
    void *launch_context;
} Interpreter;

static int point_separation(const void *context, Moment then) {
    const Interpreter *in = context;
    VEC_FOR(points, &in->nest)
        if (then < points->point_start)
            return then >= points->loop_start;
    return 0;
}

static const char *describe_point(const void *context, Moment moment) {
    return point_separation(context, moment) ? "another point" : "this point";
}

static void bind_param(Interpreter *in, const Step *step) {
    const Op *op = step->op;
    const Value *param = op_result(op, 0);
    Bits bits = bits_wrap(param->type, in->run->arguments[op_attr(op, ATTR_POSITION, 0)].scalar);
    int64_t fixed = op_attr(op, ATTR_FIXED, (int64_t)bits);
    if (fixed != (int64_t)bits)
        run_refuse(in->run, op, "%s is %" PRId64 ", but the kernel was compiled for %" PRId64,
                   param->name ? param->name : "a parameter", (int64_t)bits, fixed);
    in->slots[step->result] = bits;
}

static void declare(Interpreter *in, const Step *step) {
    Bits operands[2 * MAX_RANK];
    for (int i = 0; i < step->op->operands.count; i++)
        operands[i] = in->slots[step->operands[i]];
    transfers_end_array(in->run, &in->flights, in->run->arrays[op_result(step->op, 0)->id]);
    array_declare(in->run, step->op, operands, 1);
}

static void report_outside(Interpreter *in, const Step *step, const Array *array) {
    Text indices = {.arena = &in->run->arena}, sizes = {.arena = &in->run->arena};
    for (int axis = 0; axis < array->rank; axis++) {
        text_printf(&indices, "%s%" PRId64, axis ? ", " : "", (int64_t)in->slots[step->operands[2 + axis]]);
        text_printf(&sizes, "%s%" PRId64, axis ? ", " : "", array->sizes[axis]);
    }
    run_hazard(in->run, HAZARD_OUT_OF_BOUNDS, step->op, "%s[%s] is outside the array, whose shape is [%s]",
               array_name(array), text_string(&indices), text_string(&sizes));
}

/* A load, a store or an atomic. */
static inline void access_element(Interpreter *in, const Step *step) {
    Run *run = in->run;
    Bits *slots = in->slots;
    if (!slots[step->b]) {
        if (step->kind != OP_STORE)
            slots[step->result] = 0;
        return;
    }
    Array *array = run->arrays[step->array];
    Bits sum = 0;
    bool in_range = true;
    for (int axis = 0; axis < array->rank; axis++) {
        Bits index = slots[step->operands[2 + axis]];
        in_range &= index < (Bits)array->sizes[axis];
        sum += index * (Bits)array->strides[axis];
    }
    int64_t offset = (int64_t)sum;
    // Tile IR may have merged a dense array's axes into one index.
    if (!in_range && (run->fn->stage == STAGE_LOOP || array->strided || !array_holds(array, offset, 1)))
        report_outside(in, step, array);
    else if (step->kind == OP_LOAD)
        slots[step->result] = array_read(run, array, offset, step);
    else if (step->kind == OP_STORE)
        array_write(run, array, offset, step, slots[step->operands[2 + array->rank]]);
    else
        slots[step->result] = array_update(run, array, offset, step, slots[step->operands[2 + array->rank]]);
}

static void fail_check(Interpreter *in, const Step *step) {
    if (!in->rehearsing)
        run_fault(in->run, step->op);
    in->run->stopped |= in->nest.count == 0;
}

static bool is_aligned(const Interpreter *in, const Step *step) {
    Bits bytes = in->slots[step->b];
    return bytes && (uintptr_t)in->run->arrays[op_operand(step->op, 0)->id]->data % bytes == 0;
}

static inline void perform_effect(Interpreter *in, const Step *step) {
    Run *run = in->run;
    Bits *slots = in->slots;
    switch ((OpKind)step->kind) {
    case OP_LOAD:
    case OP_STORE:
    case OP_ATOMIC: access_element(in, step); break;
    case OP_CHECK:
        if (!slots[step->a])
            fail_check(in, step);
        break;
    case OP_REQUIRE:
        if (!slots[step->a])
            run_refuse(run, step->op, "%s", op_text(step->op));
        break;
    case OP_PRINT:
        if (!in->rehearsing)
            run_print(run, step, slots);
        break;
    case OP_PARAM: bind_param(in, step); break;
    case OP_ARRAY:
    case OP_SCRATCH:
    case OP_SEMAPHORE: declare(in, step); break;
    case OP_DMA: transfers_start(run, &in->flights, step, slots, in->nest.count); break;
    case OP_WAIT:
        if (slots[step->b])
            transfers_wait(run, &in->flights, run->arrays[step->array], slots[step->c]);
        break;
    case OP_IS_ALIGNED: slots[step->result] = is_aligned(in, step); break;
    case OP_PROCESSORS: slots[step->result] = (Bits)max_i64(run->options.processors, 1); break;
    case OP_LAUNCH:
        if (!in->rehearsing && in->launch)
            in->launch(in->launch_context, step, slots);
        break;
    case OP_PREFETCH: break;
    case OP_TENSOR_MAP: break; // The simulator reads the op itself.
    case OP_BARRIER: break;    // Points run one after another.
    default: assert(!"an op of threads outside a launch");
    }
}

/* Returns the next step. */
static const Step *perform_points(Interpreter *in, const Step *step) {
    Run *run = in->run;
    if (step->code == STEP_ENTER_POINTS) {
        if (in->rehearsing)
            return step + step->target;
        Moment now = ++run->order.now;
        VEC_PUSH(&run->arena, &in->nest, (Points){now, now});
    } else if (step->code == STEP_END_POINT) {
        assert(in->nest.count > 0);
        if (in->flights.count)
            transfers_end_point(run, &in->flights, in->nest.count);
        in->nest.items[in->nest.count - 1].point_start = ++run->order.now;
    } else {
        in->nest.count--;
        run->stopped |= run->faulted && in->nest.count == 0;
    }
    return step + 1;
}

static void run_body(Interpreter *in) {
    Run *run = in->run;
    const Step *step = in->program->steps.items;
    while (!run->stopped) {
        // What a faulty point computes is unspecified, and may be a bound that no loop would ever reach.
        step = program_execute(step, in->slots, run->faulted && in->nest.count ? LOOPS_END : LOOPS_GO_ON);
        if (step->code == STEP_EFFECT)
            perform_effect(in, step++);
        else if (step->code == STEP_END)
            return;
        else
            step = perform_points(in, step);
    }
}

void run_function(Run *run, LaunchHook *launch, void *context) {
    Interpreter in = {.run = run, .rehearsing = true, .launch = launch, .launch_context = context};
    run->program = in.program = program_compile(run->fn->body, &run->arena);
    in.slots = ARENA_ARRAY(&run->arena, Bits, in.program->num_slots);
    program_bind(in.program, in.slots, NULL, NULL);
    run->order = (Order){.separation = point_separation, .describe = describe_point, .context = &in};
    run_body(&in);
    if (run->outcome.kind == OUTCOME_OK) {
        in.rehearsing = run->stopped = false;
        run_body(&in);
    }
    run->order = (Order){0};
}

Outcome interpret(const Function *fn, const Argument *arguments, const RunOptions *options, Arena *arena) {
    if (fn->stage == STAGE_THREAD)
        return (Outcome){.kind = OUTCOME_REFUSED, .span = fn->span, .message = "the interpreter cannot run thread IR"};
    Run run;
    run_start(&run, fn, arguments, options, arena);
    run_function(&run, NULL, NULL);
    return run_finish(&run);
}
