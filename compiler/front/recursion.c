/* Finds cycles among the top-level items, by a depth-first walk that keeps its own stack: a chain may be very long. */
#include "compiler/front/program.h"

typedef struct {
    Symbol *symbol;
    int next_use;
} Visit;

static void reject_use(Program *program, Node *use, const Symbol *user) {
    const Symbol *used = use->symbol;
    const char *through = used == user ? "" : arena_printf(program->arena, " through '%s'", user->name);
    if (used->kind == SYMBOL_CONST)
        diag_error(program->diags, use->span, "the const '%s' is defined in terms of itself%s: that is a cycle",
                   used->name, through);
    else
        diag_error(program->diags, use->span, "'%s' calls itself%s, but it is inlined and may not be recursive",
                   used->name, through);
    use->rejected = use->reported = true;
}

static void walk_from(Program *program, Symbol *root) {
    VEC(Visit) stack = {0};
    VEC_PUSH(program->arena, &stack, (Visit){root, 0});
    while (stack.count > 0) {
        Visit *top = &stack.items[stack.count - 1];
        top->symbol->visit = VISITING;
        if (top->next_use == top->symbol->uses.count) {
            top->symbol->visit = VISITED;
            stack.count--;
            continue;
        }
        Node *use = top->symbol->uses.items[top->next_use++];
        if (use->rejected)
            continue;
        if (use->symbol->visit == VISITING)
            reject_use(program, use, top->symbol);
        else if (use->symbol->visit == UNVISITED)
            VEC_PUSH(program->arena, &stack, (Visit){use->symbol, 0});
    }
}

void program_reject_recursion(Program *program) {
    VEC_FOR(file, &program->files)
        VEC_FOR(item, &(*file)->items)
            if ((*item)->visit == UNVISITED)
                walk_from(program, *item);
}
