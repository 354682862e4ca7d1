#include "compiler/interp/program.h"

enum { TRUE_SLOT = 0 }; // No value's slot, so it also stands for an absent operand.

typedef struct {
    Program *program;
    Arena *arena;
    const Region *root;
    const Op *op; // Being compiled.
    int *totals;  // By an accumulator's value id: the slot of its f64 sum. The next one holds its last maximum.
} Compiler;

static void compile_region(Compiler *c, const Region *region);

// ---- Slots and steps

static int new_slots(Compiler *c, int count) {
    c->program->num_slots += count;
    return c->program->num_slots - count;
}

static int slot_of(Compiler *c, Value *value) {
    int *slot = &c->program->slots[value->id];
    if (*slot)
        return *slot;
    if (value_is_const(value) || (c->root->owner && !value_is_inside(value, c->root->owner)))
        VEC_PUSH(c->arena, &c->program->inputs, value);
    *slot = new_slots(c, 1);
    return *slot;
}

static int operand_slot(Compiler *c, const Op *op, int i) { return slot_of(c, op_operand(op, i)); }

static int emit(Compiler *c, Step step) {
    step.op = c->op;
    VEC_PUSH(c->arena, &c->program->steps, step);
    return c->program->steps.count - 1;
}

static void emit_move(Compiler *c, int to, int from) {
    if (to != from)
        emit(c, (Step){.code = STEP_MOVE, .result = to, .a = from});
}

static void emit_constant(Compiler *c, int to, Bits bits) {
    emit(c, (Step){.code = STEP_CONSTANT, .result = to, .constant = bits});
}

/* Makes an earlier jump go to the next step. */
static void land(Compiler *c, int jump) { c->program->steps.items[jump].target = c->program->steps.count - jump; }

static void emit_jump_back(Compiler *c, Step step, int to) {
    step.target = to - c->program->steps.count;
    emit(c, step);
}

/* Assigns the op's operands from `first` on to `count` values, all at once: a loop may permute its carries. */
static void emit_assignment(Compiler *c, Value *const *to, int count, const Op *op, int first) {
    bool overlaps = false;
    for (int i = 0; i < count; i++) {
        const Value *from = op_operand(op, first + i);
        overlaps |= from != to[i] && from->region && from->region == to[i]->region;
    }
    int staged = overlaps ? new_slots(c, count) : 0;
    for (int i = 0; overlaps && i < count; i++)
        emit_move(c, staged + i, operand_slot(c, op, first + i));
    for (int i = 0; i < count; i++) {
        int from = overlaps ? staged + i : operand_slot(c, op, first + i);
        emit_move(c, slot_of(c, to[i]), from);
    }
}

static void emit_copies(Compiler *c, Value *const *to, Value *const *from, int count) {
    for (int i = 0; i < count; i++) {
        int slot = slot_of(c, from[i]);
        emit_move(c, slot_of(c, to[i]), slot);
    }
}

// ---- Arithmetic and effects

static Step arithmetic(OpKind kind, Type type, Type operand_type, int result, int a, int b) {
    static const struct {
        OpKind kind;
        unsigned operand_types, types;
    } shortcuts[] = {
#define SHORTCUT(name, kind, operand_types, types, value) [STEP_##name] = {kind, operand_types, types},
#include "compiler/interp/shortcuts.def"
#undef SHORTCUT
    };
    Step step = {.code = STEP_EVALUATE,
                 .kind = kind,
                 .type = type,
                 .operand_type = operand_type,
                 .result = result,
                 .a = a,
                 .b = b};
    for (int i = 0; i < COUNT_OF(shortcuts); i++)
        if (shortcuts[i].kind == kind && shortcuts[i].operand_types >> operand_type & shortcuts[i].types >> type & 1)
            step.code = (uint8_t)i;
    return step;
}

static void compile_elementwise(Compiler *c, const Op *op) {
    int operands[3] = {0};
    for (int i = 0; i < op->operands.count; i++)
        operands[i] = operand_slot(c, op, i);
    Value *result = op_result(op, 0);
    Step step =
        arithmetic(op->kind, result->type, op_operand(op, 0)->type, slot_of(c, result), operands[0], operands[1]);
    step.c = operands[2];
    if (op_has_attr(op, ATTR_APPROX) && op->kind != OP_DIV && result->type == TYPE_F32)
        step.code = STEP_FLUSHED;
    emit(c, step);
}

static void compile_effect(Compiler *c, const Op *op) {
    int *operands = ARENA_ARRAY(c->arena, int, op->operands.count + 3);
    for (int i = 0; i < op->operands.count; i++)
        operands[i] = operand_slot(c, op, i);
    Step step = {.code = STEP_EFFECT,
                 .kind = op->kind,
                 .a = operands[0],
                 .b = operands[1],
                 .c = operands[2],
                 .operands = operands};
    step.result = new_slots(c, op->results.count);
    if (op_has(op, ACCESS))
        step.array = op_operand(op, 0)->id;
    for (int i = 0; i < op->results.count; i++)
        c->program->slots[op_result(op, i)->id] = step.result + i;
    emit(c, step);
}

// ---- Reductions. An accumulator's own slot holds its value over the terms so far.

static Monoid monoid_of(const Op *accumulate) { return (Monoid)op_attr(accumulate, ATTR_MONOID, MONOID_ADD); }

/* Float sums are held in f64, so that a long row is summed more exactly than by any code it is compared with. */
static bool is_float_sum(const Op *accumulate) {
    return monoid_of(accumulate) == MONOID_ADD && type_is_float(op_result(accumulate, 0)->type);
}

/* Unlike const_identity, it leaves the function as it is. */
static Bits identity(Monoid monoid, Type type) {
    if (monoid == MONOID_MIN || monoid == MONOID_MAX)
        return monoid == MONOID_MIN ? bits_greatest(type) : bits_least(type);
    return bits_convert(type, TYPE_I64, monoid == MONOID_AND ? UINT64_MAX : monoid == MONOID_MUL);
}

static void start_accumulator(Compiler *c, const Op *op) {
    if (op->kind == OP_COMBINE) {
        emit_assignment(c, op->results.items, op->results.count, op, 1 + op->results.count);
        return;
    }
    Value *result = op_result(op, 0);
    emit_constant(c, slot_of(c, result), identity(monoid_of(op), result->type));
    if (!is_float_sum(op))
        return;
    int total = c->totals[result->id] = new_slots(c, 2);
    emit_constant(c, total, 0);
    if (op->operands.count > 2)
        emit_constant(c, total + 1, bits_least(op_operand(op, 2)->type));
}

static void compile_float_sum(Compiler *c, const Op *op) {
    Value *result = op_result(op, 0);
    int total = c->totals[result->id], term = new_slots(c, 1);
    if (op->operands.count > 2) {
        int maximum = operand_slot(c, op, 2);
        emit(c, (Step){.code = STEP_RESCALE,
                       .operand_type = op_operand(op, 2)->type,
                       .result = total,
                       .a = total + 1,
                       .b = maximum});
        emit_move(c, total + 1, maximum);
    }
    int skip = emit(c, (Step){.code = STEP_JUMP_UNLESS, .a = operand_slot(c, op, 0)});
    emit(c, arithmetic(OP_CAST, TYPE_F64, result->type, term, operand_slot(c, op, 1), 0));
    emit(c, arithmetic(OP_ADD, TYPE_F64, TYPE_F64, total, total, term));
    land(c, skip);
    emit(c, arithmetic(OP_CAST, result->type, TYPE_F64, slot_of(c, result), total, 0));
}

static void compile_accumulate(Compiler *c, const Op *op) {
    if (is_float_sum(op)) {
        compile_float_sum(c, op);
        return;
    }
    Type type = op_result(op, 0)->type;
    int result = slot_of(c, op_result(op, 0));
    int skip = emit(c, (Step){.code = STEP_JUMP_UNLESS, .a = operand_slot(c, op, 0)});
    emit(c, arithmetic(monoid_op(monoid_of(op)), type, type, result, result, operand_slot(c, op, 1)));
    land(c, skip);
}

/* Runs one of the op's regions, whose yield gives the op's results. */
static void compile_yielding(Compiler *c, const Op *op, int region) {
    compile_region(c, op_region(op, region));
    emit_assignment(c, op->results.items, op->results.count, op_region(op, region)->last, 0);
}

static void compile_combine(Compiler *c, const Op *op) {
    Value *const *args = op_region(op, 0)->args.items;
    int count = op->results.count;
    int skip = emit(c, (Step){.code = STEP_JUMP_UNLESS, .a = operand_slot(c, op, 0)});
    emit_copies(c, args, op->results.items, count);
    emit_assignment(c, args + count, count, op, 1);
    compile_yielding(c, op, 0);
    land(c, skip);
}

// ---- Control

static void compile_if(Compiler *c, const Op *op) {
    int to_else = emit(c, (Step){.code = STEP_JUMP_UNLESS, .a = operand_slot(c, op, 0)});
    compile_yielding(c, op, 0);
    int to_end = emit(c, (Step){.code = STEP_JUMP});
    land(c, to_else);
    compile_yielding(c, op, 1);
    land(c, to_end);
}

/* Moves a scan's or a while's next carries into place, and returns the slot that says whether to go on. */
static int emit_carries(Compiler *c, const Op *loop, Value *const *carries) {
    const Op *yield = op_region(loop, 0)->last;
    int go_on = new_slots(c, 1); // It may itself be a carry.
    emit_move(c, go_on, operand_slot(c, yield, 0));
    emit_assignment(c, carries, loop->results.count, yield, 1);
    return go_on;
}

static void compile_while(Compiler *c, const Op *op) {
    const Region *body = op_region(op, 0);
    emit_assignment(c, body->args.items, op->results.count, op, 0);
    int top = c->program->steps.count;
    compile_region(c, body);
    emit_jump_back(c, (Step){.code = STEP_REPEAT, .a = emit_carries(c, op, body->args.items)}, top);
    emit_copies(c, op->results.items, body->args.items, op->results.count);
}

/* The counting that all loops with a range share. */
static void compile_range(Compiler *c, const Op *loop) {
    int index = slot_of(c, loop_index(loop)), hi = slot_of(c, loop_hi(loop));
    emit_move(c, index, slot_of(c, loop_lo(loop)));
    int skip = emit(c, (Step){.code = STEP_SKIP_LOOP, .a = index, .b = hi});
    compile_region(c, loop_body(loop));
    int go_on = loop->kind == OP_SCAN ? emit_carries(c, loop, loop_body(loop)->args.items + 1) : TRUE_SLOT;
    if (loop->kind == OP_GRID || loop->kind == OP_EACH)
        emit(c, (Step){.code = STEP_END_POINT});
    emit_jump_back(c, (Step){.code = STEP_NEXT_INDEX, .result = index, .a = hi, .b = go_on}, skip + 1);
    land(c, skip);
}

static void compile_scan(Compiler *c, const Op *op) {
    Value *const *carries = loop_body(op)->args.items + 1;
    emit_assignment(c, carries, op->results.count, op, 2);
    compile_range(c, op);
    emit_copies(c, op->results.items, carries, op->results.count);
}

static void compile_reduce(Compiler *c, const Op *op) {
    FOR_OPS(inner, loop_body(op))
        if (op_has(inner, ACCUMULATES))
            start_accumulator(c, inner);
    compile_range(c, op);
    emit_assignment(c, op->results.items, op->results.count, loop_body(op)->last, 0);
}

static void compile_points(Compiler *c, const Op *op) {
    int enter = emit(c, (Step){.code = STEP_ENTER_POINTS});
    compile_range(c, op);
    emit(c, (Step){.code = STEP_LEAVE_POINTS});
    land(c, enter);
}

static void compile_op(Compiler *c, const Op *op) {
    switch (op->kind) {
    case OP_YIELD: break; // Its region's owner gives it a meaning.
    case OP_IF: compile_if(c, op); break;
    case OP_WHILE: compile_while(c, op); break;
    case OP_SCAN: compile_scan(c, op); break;
    case OP_GRID:
    case OP_EACH: compile_points(c, op); break;
    case OP_REDUCE: compile_reduce(c, op); break;
    case OP_ACCUMULATE: compile_accumulate(c, op); break;
    case OP_COMBINE: compile_combine(c, op); break;
    default: (op_has(op, ELEMENTWISE) ? compile_elementwise : compile_effect)(c, op);
    }
}

static void compile_region(Compiler *c, const Region *region) {
    FOR_OPS(op, region) {
        c->op = op;
        compile_op(c, op);
    }
    c->op = region->owner;
}

Program *program_compile(const Region *region, Arena *arena) {
    Arena scratch = {0};
    int num_values = region->fn->num_values;
    Program *program = ARENA_NEW(arena, Program);
    program->slots = ARENA_ARRAY(arena, int, num_values);
    program->num_slots = TRUE_SLOT + 1;
    Compiler c = {.program = program, .arena = arena, .root = region, .totals = ARENA_ARRAY(&scratch, int, num_values)};
    compile_region(&c, region);
    emit(&c, (Step){.code = STEP_END});
    arena_release(&scratch);
    return program;
}

void program_bind(const Program *program, Bits *slots, const Program *outer, const Bits *outer_slots) {
    slots[TRUE_SLOT] = true;
    VEC_FOR(input, &program->inputs)
        slots[program_slot(program, *input)] =
            value_is_const(*input) ? (*input)->bits : outer_slots[program_slot(outer, *input)];
}
