/* `dma`, semaphores and `wait`. A transfer's checks are explicit ops, and it is predicated on all of them. */
#include "compiler/front/lower.h"

enum { MAX_SEMAPHORES = 1024 };

/* One side of a `dma` as it is written. An axis with a plain index has no size. */
typedef struct {
    Node *node;
    View view; // Its indices are the window's starts.
    Value *sizes[MAX_RANK];
    bool whole[MAX_RANK];
    int num_slices;
} Endpoint;

static View new_semaphores(Lowering *l, const char *name, Value *count) {
    Value *array = build_value(&l->b, OP_SEMAPHORE, TYPE_U64, &count, 1);
    array->name = module_intern(l->b.fn->module, name);
    return (View){.array = array};
}

static Item new_semaphore(Lowering *l, Node *node, const char *name) {
    View view = new_semaphores(l, name, const_i64(l->b.fn, 1));
    view.indices[view.num_indices++] = const_i64(l->b.fn, 0);
    return view_item(l, node, view);
}

static Item lower_semaphores(Lowering *l, Node *node) {
    Node *count_node = node_child(node, 0);
    if (!count_node)
        return new_semaphore(l, node, node->text);
    Value *count = item_index(l, lower_expression(l, count_node), "a number of semaphores");
    if (!count)
        return item_error();
    if (!value_is_const(count) || count->bits < 1 || count->bits > MAX_SEMAPHORES)
        return lowering_error(l, count_node, "the number of semaphores must be a constant from 1 to %d",
                              MAX_SEMAPHORES);
    return view_item(l, node, new_semaphores(l, node->text, count));
}

void lower_semaphore_declaration(Lowering *l, Node *node) { node->symbol->value = lower_semaphores(l, node); }

static Item lower_one_semaphore(Lowering *l, Node *node) {
    Item item = lower_expression(l, node);
    if (item.kind == ITEM_ERROR || (item.kind == ITEM_SEMAPHORE && view_rank(item.view) == 0))
        return item;
    return lowering_error(l, node, "expected one semaphore, but this is %s", item_describe(l, item));
}

static void build_wait(Builder *b, const View *semaphore) {
    build_op(b, OP_WAIT, (Value *[]){semaphore->array, semaphore->in_range, semaphore->indices[0]}, 3);
}

void lower_wait_statement(Lowering *l, Node *node) {
    Item semaphore = lower_one_semaphore(l, node_child(node, 0));
    if (semaphore.kind != ITEM_ERROR)
        build_wait(&l->b, semaphore.view);
}

/* A NULL slice, or one with no start, is the whole axis. */
static bool add_slice(Lowering *l, Endpoint *end, const Node *slice) {
    int axis = end->view.num_indices;
    Value *start = const_i64(l->b.fn, 0), *size = view_size(&end->view, 0);
    end->whole[axis] = !slice || !node_child(slice, 0);
    if (!end->whole[axis]) {
        start = item_index(l, lower_expression(l, node_child(slice, 0)), "a slice's start");
        size = item_index(l, lower_expression(l, node_child(slice, 1)), "a slice's size");
    }
    end->view.indices[end->view.num_indices++] = start;
    end->sizes[axis] = size;
    end->num_slices++;
    return start && size;
}

static bool lower_endpoint(Lowering *l, Node *node, Endpoint *end) {
    NodeList subscripts = node->kind == NODE_INDEX ? node_child(node, 1)->children : (NodeList){0};
    Item base = lower_subscripted(l, node->kind == NODE_INDEX ? node_child(node, 0) : node, subscripts.count);
    if (base.kind == ITEM_SEMAPHORE)
        lowering_error(l, node, "a dma copies between arrays, but this is %s", item_describe(l, base));
    if (base.kind != ITEM_VIEW)
        return false;
    *end = (Endpoint){.node = node, .view = *base.view};
    bool valid = true;
    VEC_FOR(subscript, &subscripts)
        valid &= (*subscript)->kind == NODE_SLICE ? add_slice(l, end, *subscript)
                                                  : view_subscript(l, &end->view, *subscript);
    while (end->view.num_indices < array_rank(end->view.array))
        add_slice(l, end, NULL);
    return valid;
}

/* Fills in the window, and `sizes` with those of its slices. */
static Window window_of(const Endpoint *end, Value **sizes) {
    Window window = {.array = end->view.array};
    for (int axis = 0; axis < end->view.num_indices; axis++) {
        window.starts[axis] = end->view.indices[axis];
        if (end->sizes[axis]) {
            window.sliced_axes |= 1U << axis;
            *sizes++ = end->sizes[axis];
        }
    }
    return window;
}

static void add_condition(Lowering *l, Transfer *transfer, Value *condition, const char *message) {
    build_check(&l->b, condition, message);
    transfer->predicate = build_binary(&l->b, OP_AND, transfer->predicate, condition);
}

/* Returns whether the transfer is empty. */
static Value *check_sizes(Lowering *l, Node *node, Transfer *transfer, Value *const *to_sizes) {
    Builder *b = &l->b;
    Value *empty = const_bool(b->fn, false);
    for (int i = 0; i < transfer->num_sizes; i++) {
        Value *size = transfer->sizes[i], *equal = build_binary(b, OP_EQ, size, to_sizes[i]);
        if (value_is_int(equal, 0) && !l->dead)
            lowering_error(l, node,
                           "the sides of a dma must have equal sizes, but one has %lld where the other has %lld",
                           (long long)size->bits, (long long)to_sizes[i]->bits);
        add_condition(l, transfer, equal, "the sides of a dma have unequal slice sizes");
        add_condition(l, transfer, build_binary(b, OP_LE, const_i64(b->fn, 0), size),
                      "a dma has a negative slice size");
        empty = build_binary(b, OP_OR, empty, build_binary_int(b, OP_EQ, size, 0));
    }
    return empty;
}

/* Sizes and extents are not negative here, so `extent - size` cannot overflow as `start + size` could. */
static void check_ranges(Lowering *l, Transfer *transfer, const Endpoint *end, Value *empty) {
    Builder *b = &l->b;
    for (int axis = 0; axis < end->view.num_indices; axis++) {
        if (!end->sizes[axis] || end->whole[axis])
            continue;
        Value *start = end->view.indices[axis];
        Value *last_start = build_binary(b, OP_SUB, array_size(end->view.array, axis), end->sizes[axis]);
        Value *above = build_binary(b, OP_LE, const_i64(b->fn, 0), start);
        Value *inside = build_binary(b, OP_AND, above, build_binary(b, OP_LE, start, last_start));
        add_condition(l, transfer, build_binary(b, OP_OR, empty, inside),
                      arena_printf(l->arena, "slice out of range on axis %d of '%s'", axis, end->view.array->name));
    }
}

static Value *ends_before(Builder *b, const Endpoint *first, const Endpoint *second, int axis) {
    Value *size = first->sizes[axis] ? first->sizes[axis] : const_i64(b->fn, 1);
    Value *gap = build_binary(b, OP_SUB, second->view.indices[axis], first->view.indices[axis]);
    return build_binary(b, OP_LE, size, gap);
}

static void check_overlap(Lowering *l, Node *node, Transfer *transfer, const Endpoint *ends, Value *empty) {
    Builder *b = &l->b;
    Value *apart = empty;
    for (int axis = 0; axis < ends[0].view.num_indices; axis++)
        for (int i = 0; i < 2; i++)
            apart = build_binary(b, OP_OR, apart, ends_before(b, &ends[i], &ends[1 - i], axis));
    const char *message = arena_printf(l->arena, "the sides of a dma overlap in '%s'", transfer->to.array->name);
    if (value_is_int(apart, 0) && !l->dead)
        lowering_error(l, node, "%s", message);
    add_condition(l, transfer, apart, message);
}

static bool endpoints_agree(Lowering *l, Node *node, const Endpoint *from, const Endpoint *to) {
    const Value *source = from->view.array, *destination = to->view.array;
    Item held = view_element_type(l, &from->view), wanted = view_element_type(l, &to->view);
    int hidden = item_record(held) != NULL;
    if (!elements_agree(held, wanted))
        lowering_error(l, node, "a dma copies bits and needs one element type, but '%s' holds %s and '%s' holds %s",
                       source->name, element_name(held), destination->name, element_name(wanted));
    else if (from->num_slices != to->num_slices)
        lowering_error(l, node,
                       "the sides of a dma must have equal sizes, but the source has rank %d and the "
                       "destination rank %d",
                       from->num_slices - hidden, to->num_slices - hidden);
    else
        return view_expect_writable(l, to->node, &to->view);
    return false;
}

void lower_dma_statement(Lowering *l, Node *node) {
    Endpoint ends[2];
    Node *signal = node_child(node, 2);
    bool valid = lower_endpoint(l, node_child(node, 0), &ends[0]);
    valid &= lower_endpoint(l, node_child(node, 1), &ends[1]);
    Item semaphore = signal ? lower_one_semaphore(l, node_child(signal, 0)) : new_semaphore(l, node, "done");
    if (!valid || !endpoints_agree(l, node, &ends[0], &ends[1]) || semaphore.kind == ITEM_ERROR)
        return;

    Value *to_sizes[MAX_RANK];
    Transfer transfer = {
        .semaphore = semaphore.view->array, .slot = semaphore.view->indices[0], .num_sizes = ends[0].num_slices};
    transfer.from = window_of(&ends[0], transfer.sizes);
    transfer.to = window_of(&ends[1], to_sizes);
    Value *indices_in_range = build_binary(&l->b, OP_AND, ends[0].view.in_range, ends[1].view.in_range);
    transfer.predicate = build_binary(&l->b, OP_AND, indices_in_range, semaphore.view->in_range);
    Value *empty = check_sizes(l, node, &transfer, to_sizes);
    check_ranges(l, &transfer, &ends[0], empty);
    check_ranges(l, &transfer, &ends[1], empty);
    if (transfer.from.array == transfer.to.array)
        check_overlap(l, node, &transfer, ends, empty);
    build_transfer(&l->b, &transfer);
    if (!signal)
        build_wait(&l->b, semaphore.view);
}
