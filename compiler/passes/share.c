/* Compute each thing once: an op that repeats one before it, in its region or one around it, takes that one's results.
 *
 *   %a = reduce 0, 64 (%d) { … load %q[%d] … }            %a = reduce 0, 64 (%d) { … }
 *   %b = reduce 0, 64 (%e) { … load %q[%e] … }     =>     %c = mul %a, %a
 *   %c = mul %a, %b
 *
 * This covers arithmetic, checks, shuffles, the accumulators of one reduce, whole loops and branches that only compute,
 * and loads, which may also take the value of a store. An op that reads memory is filed under the time at which that
 * memory last changed, so nothing is shared across a write. */
#include "compiler/ir/memory.h"
#include "compiler/passes/match.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/regions.h"

typedef struct Entry Entry;
struct Entry {
    Op *op;
    uint64_t key;
    int time;
    Entry *same_key, *older;
};

typedef struct {
    Arena arena;
    Map table;       // From a key to its newest entry.
    Entry *newest;   // Of all that are in scope.
    int clock;       // Counts the writes, barriers and waits passed.
    int *written;    // When each array last was, by its id.
    int met, waited; // When the last barrier was, and the last wait.
    bool changed;
} Sharing;

static void note_own_effect(Sharing *s, const Op *op) {
    if (op->kind == OP_BARRIER)
        s->met = ++s->clock;
    else if (op->kind == OP_WAIT || op_has(op, ASYNC))
        s->waited = ++s->clock;
    else if (op_has(op, WRITES))
        s->written[(op->kind == OP_DMA ? transfer_of(op).to.array : access_array(op))->id] = ++s->clock;
}

static int later(int a, int b) { return a > b ? a : b; }

static int last_change(const Sharing *s, const Value *array) {
    if (array_is_read_only(array))
        return 0;
    return later(s->written[array->id], later(s->waited, array_space(array) == SPACE_LOCAL ? 0 : s->met));
}

/* When the memory that the op reads last changed. */
static int time_of(const Sharing *s, const Op *op) {
    int time = op_has(op, ACCESS) ? last_change(s, access_array(op)) : 0;
    VEC_FOR(region, &op->regions)
        FOR_NESTED_OPS(inner, *region)
            if (op_has(inner, READS))
                time = later(time, last_change(s, access_array(inner)));
    return time;
}

/* A sum, so that the order of the operands does not matter. */
static uint64_t hash_outer_operands(const Op *op, const Op *root) {
    uint64_t hash = hash_mix(1, op->kind);
    VEC_FOR(use, &op->operands)
        if (op == root || !value_is_inside((*use)->value, root))
            hash += hash_mix(hash_mix(2, (uintptr_t)(*use)->value), 0);
    return hash;
}

/* Equal for ops that may be shared, and for all accesses of one place. */
static uint64_t key_of(const Op *op, int time) {
    uint64_t hash = (uint64_t)time;
    if (op_has(op, ACCESS)) {
        for (int axis = 0; axis < access_num_indices(op); axis++)
            hash = hash_mix(hash, (uintptr_t)access_index(op, axis));
        return hash_mix(hash, (uintptr_t)access_array(op));
    }
    hash += hash_outer_operands(op, op);
    VEC_FOR(region, &op->regions)
        FOR_NESTED_OPS(inner, *region)
            hash += hash_outer_operands(inner, op);
    return hash;
}

static bool is_store(const Op *op) { return op->kind == OP_STORE || op->kind == OP_WRITE; }

/* Whether an earlier load or store has seen all the elements that `load` asks for, whenever it asks. */
static bool covers(const Op *earlier, const Op *load) {
    if (!op_has(earlier, ACCESS) || access_array(earlier) != access_array(load) ||
        op_has(earlier, THREAD_ONLY) != op_has(load, THREAD_ONLY))
        return false;
    int num_indices = access_num_indices(load);
    for (int axis = 0; axis < num_indices; axis++)
        if (access_index(earlier, axis) != access_index(load, axis))
            return false;
    int width = is_store(earlier) ? earlier->operands.count - 2 - num_indices : earlier->results.count;
    Value *predicate = access_predicate(earlier);
    return width >= load->results.count && (predicate == access_predicate(load) || value_is_int(predicate, true));
}

static void reuse_access(Op *earlier, Op *load) {
    Builder b = builder_before(load);
    VEC_FOR(result, &load->results) {
        int i = (*result)->index;
        Value *value =
            is_store(earlier) ? op_operand(earlier, 2 + access_num_indices(earlier) + i) : op_result(earlier, i);
        if (is_store(earlier) || access_predicate(earlier) != access_predicate(load))
            value = build_select(&b, access_predicate(load), value, const_bits(b.fn, value->type, 0));
        value_forward(*result, value);
    }
    if (!is_store(earlier) && !op_has_attr(load, ATTR_STREAMING))
        op_remove_attr(earlier, ATTR_STREAMING);
}

static bool take_results(Sharing *s, Op *earlier, Op *op) {
    if (op_has(op, ACCESS)) {
        if (!covers(earlier, op))
            return false;
        reuse_access(earlier, op);
        return true;
    }
    Match match = match_create(&s->arena);
    if ((op_has(op, ACCUMULATES) && earlier->parent != op->parent) || !match_ops(&match, earlier, op))
        return false;
    VEC_FOR(result, &op->results)
        value_forward(*result, op_result(earlier, (*result)->index));
    return true;
}

static void share_op(Sharing *s, Op *op) {
    if (!is_store(op) && !op_only_computes(op))
        return;
    int time = time_of(s, op);
    uint64_t key = key_of(op, time);
    Entry *first = map_find(&s->table, key);
    for (Entry *entry = first; entry && !is_store(op); entry = entry->same_key)
        if (entry->time == time && take_results(s, entry->op, op)) {
            op_erase(op);
            s->changed = true;
            return;
        }
    Entry *entry = ARENA_NEW(&s->arena, Entry);
    *entry = (Entry){op, key, time, first, s->newest};
    *map_slot(&s->table, key) = s->newest = entry;
}

static void share_region(Sharing *s, Region *region) {
    Entry *outside = s->newest;
    // What one step of a loop writes comes before all of the next step.
    if (region->owner && op_repeats(region->owner))
        FOR_NESTED_OPS(op, region)
            note_own_effect(s, op);
    FOR_OPS_SAFE(op, region) {
        VEC_FOR(inner, &op->regions)
            share_region(s, *inner);
        note_own_effect(s, op);
        share_op(s, op);
    }
    for (; s->newest != outside; s->newest = s->newest->older)
        *map_slot(&s->table, s->newest->key) = s->newest->same_key;
}

bool pass_share(Function *fn) {
    Sharing s = {.table.arena = &s.arena};
    s.written = ARENA_ARRAY(&s.arena, int, fn->num_values);
    share_region(&s, fn->body);
    arena_release(&s.arena);
    return s.changed;
}
