/* The kernel around a launch's region: its bindings, its captures and its faults. A thread that fails a check goes on
 * to the end, since an early return would hang a barrier. */
#include "codegen/metal/metal.h"

#include "codegen/metal/emitter.h"
#include "compiler/ir/memory.h"

enum { FIRST_ARRAY_BUFFER = 2 };

static const char preamble[] = "#include <metal_stdlib>\n"
                               "using namespace metal;\n"
                               "#pragma METAL fp contract(off)\n\n"
                               "typedef ushort kiln_f16, kiln_bf16;\n"
                               "struct kiln_fault {\n    ulong site;\n    atomic_uint claimed;\n};\n\n";

typedef struct {
    Body body;
    Diagnostics *diags;
    int num_checks;
    bool has_matrices;
} Kernel;

static Kernel *kernel_of(Body *b) { return (Kernel *)b; }

static Expression thread_expression(Body *b, const Op *op) {
    if (op->kind == OP_PACK)
        return metal_pack(b, op);
    return c_atom(op->kind == OP_THREAD_ID ? "thread_id" : op->kind == OP_BLOCK_ID ? "block_id" : NULL);
}

/* Ops are written in the order of a walk, which is that of the launch's checks. */
static void write_check(Body *b, const Op *op) {
    body_line(b, "if (%s && !fault) // %s", body_negation(b, op_operand(op, 0)), c_comment(b->arena, op_text(op)));
    body_line(b, "    fault = %d;", ++kernel_of(b)->num_checks);
}

/* The scheduler makes the other ops only for a target that has them, but IR text may hold anything. */
static void refuse(Body *b, const Op *op) {
    diag_error(kernel_of(b)->diags, op->span, "cannot generate code for '%s': Metal has no such instruction",
               op_info[op->kind].text);
    VEC_FOR(result, &op->results)
        body_name(b, *result);
}

/* An earlier report stays, since it may be the cause of this fault. */
static void write_report(Body *b) {
    body_line(b, "if (fault && !atomic_exchange_explicit(&report->claimed, 1u, memory_order_relaxed))");
    body_line(b, "    report->site = slots[%d] + fault - 1;", SLOT_SITES);
}

static void thread_statement(Body *b, const Op *op) {
    switch (op->kind) {
    case OP_SCRATCH: metal_scratch(b, op); break;
    case OP_READ: metal_read(b, op); break;
    case OP_WRITE: metal_write(b, op); break;
    case OP_UPDATE: metal_update(b, op); break;
    case OP_SHUFFLE:
    case OP_SHUFFLE_XOR: metal_shuffle(b, op, kernel_of(b)->has_matrices); break;
    case OP_LOAD_MATRIX: metal_load_matrix(b, op); break;
    case OP_MMA: metal_mma(b, op); break;
    case OP_UNPACK: metal_unpack(b, op); break;
    case OP_BARRIER: metal_barrier(b, op); break;
    case OP_CHECK: write_check(b, op); break;
    case OP_FAULTED:
        write_report(b);
        body_line(b, "const bool %s = atomic_load_explicit(&report->claimed, memory_order_relaxed);",
                  body_name(b, op_result(op, 0)));
        break;
    default: refuse(b, op);
    }
}

static const BodyDialect thread_dialect = {"k_", thread_expression, thread_statement};

static const char *constness(const Value *array) { return array_is_read_only(array) ? "const " : ""; }

static void write_signature(Body *b, const Launch *launch, const char *symbol) {
    text_printf(&b->out, "[[max_total_threads_per_threadgroup(%d)]] kernel void %s(\n", launch->threads, symbol);
    body_line(b, "constant ulong *slots [[buffer(0)]],");
    body_line(b, "device kiln_fault *report [[buffer(1)]],");
    int buffer = FIRST_ARRAY_BUFFER;
    VEC_FOR(capture, &launch->captures)
        if (value_is_array(*capture)) {
            body_line(b, "%sdevice uchar *buffer%d [[buffer(%d)]],", constness(*capture), buffer, buffer);
            buffer++;
        }
    body_line(b, "uint group_index [[threadgroup_position_in_grid]],");
    body_line(b, "uint simd_index [[simdgroup_index_in_threadgroup]],");
    body_line(b, "uint lane_index [[thread_index_in_simdgroup]]) {");
}

static void write_entry(Body *b, const Launch *launch) {
    body_line(b, "const int64_t block_id = (int64_t)(slots[%d] + group_index);", SLOT_FIRST_BLOCK);
    if (kernel_of(b)->has_matrices)
        metal_define_lanes(b);
    body_line(b, "const int32_t lane = %s;",
              kernel_of(b)->has_matrices ? "kiln_lane(lane_index)" : "(int32_t)lane_index");
    body_line(b, "const int32_t thread_id = 32 * (int32_t)simd_index + lane;");
    for (int i = 0, buffer = FIRST_ARRAY_BUFFER; i < launch->captures.count; i++) {
        const Value *capture = launch->captures.items[i];
        const char *slot = arena_printf(b->arena, "slots[%d]", NUM_HEADER_SLOTS + i);
        if (value_is_array(capture)) {
            const char *pointer =
                arena_printf(b->arena, "%sdevice %s *", constness(capture), metal_stored_type(capture->type));
            body_line(b, "%s%s = (%s)(buffer%d + %s);", pointer, body_name(b, capture), pointer, buffer++, slot);
        } else {
            body_line(b, "const %s %s = %s;", c_type(capture->type), body_name(b, capture),
                      c_scalar_from_slot(b->helpers, capture->type, slot));
        }
    }
    if (launch->checks.count || op_holds_kind(launch->op, OP_FAULTED))
        body_line(b, "uint fault = 0;");
}

static void write_exit(Body *b, const Launch *launch) {
    if (launch->checks.count)
        write_report(b);
    text_puts(&b->out, "}\n");
}

bool metal_emit(const Launch *launch, const char *symbol, Text *out, Diagnostics *diags) {
    int old_errors = diags->num_errors;
    Arena arena = {0};
    Helpers helpers = {.text.arena = &arena, .defined.arena = &arena, .dialect = &metal_expressions};
    Kernel kernel = {.body = body_create(op_function(launch->op), &thread_dialect, &helpers), .diags = diags};
    kernel.has_matrices = op_holds_kind(launch->op, OP_MMA) || op_holds_kind(launch->op, OP_LOAD_MATRIX);
    Body *b = &kernel.body;
    FOR_NESTED_OPS(op, op_region(launch->op, 0))
        if (op->kind != OP_YIELD && op_has(op, WRITES | FAULTS | PINNED))
            needs_add_op(&b->needs, op);
    write_signature(b, launch, symbol);
    write_entry(b, launch);
    body_write(b, op_region(launch->op, 0));
    write_exit(b, launch);
    text_printf(out, "// Generated by Kiln: %s\n%s%s%s",
                c_comment(&arena, *op_text(launch->op) ? op_text(launch->op) : "a launch"), preamble,
                text_string(&helpers.text), text_string(&b->out));
    arena_release(&arena);
    return diags->num_errors == old_errors;
}
