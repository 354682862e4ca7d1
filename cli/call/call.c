#include "cli/call/call.h"

const char *param_name(const Op *param) {
    const char *name = op_result(param, 0)->name;
    return name ? name : arena_printf(&op_function(param)->module->arena, "arg%d", param_position(param));
}

const char *call_text(const Call *call, Arena *arena) {
    Text text = {.arena = arena};
    text_puts(&text, call->fn->name);
    VEC_FOR(arg, &call->fn->type_args)
        text_printf(&text, " %s=%s", arg->name, type_name(arg->type));
    for (int i = 0; i < call->params.count; i++) {
        const Op *param = call->params.items[i];
        if (param->kind != OP_PARAM || param_role(param) == ROLE_STRIDE || !call->known[i])
            continue;
        text_printf(&text, " %s=", param_name(param));
        bits_print(&text, param_type(param), call->scalars[i]);
    }
    return text_string(&text);
}

Call call_copy(const Call *call, Arena *arena) {
    Call copy = *call;
    copy.arrays = ARENA_ARRAY(arena, Array, call->params.count);
    for (int i = 0; i < call->params.count; i++)
        copy.arrays[i] = param_is_output(call->params.items[i]) ? array_copy(&call->arrays[i], arena) : call->arrays[i];
    return copy;
}
