#include "cli/job/options.h"

#include "cli/job/passes.h"

#include <ctype.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    Options *options;
    Diagnostics *diags;
    Arena *arena;
    const char *option; // The one being read.
} Parser;

#define FAIL(parser, ...) diag_error((parser)->diags, (Span){0}, __VA_ARGS__)

static const char *const engine_names[NUM_ENGINES] = {"cuda", "cpu", "metal", "interp", "sim"};

const char *engine_name(Engine engine) { return engine_names[engine]; }

// ---- The values of options

/* The word's place among the choices, or -1 after an error. */
static int choose(Parser *parser, const StringList *choices, const char *word) {
    int place = strings_find(choices, word);
    if (place < 0)
        FAIL(parser, "'%s' of 'kiln %s' does not take '%s'%s", parser->option, parser->options->command->name, word,
             strings_hint(parser->arena, choices, word));
    return place;
}

static int choose_among(Parser *parser, const char *spaced_choices, const char *word) {
    StringList choices = strings_split(parser->arena, spaced_choices, " ");
    return choose(parser, &choices, word);
}

static void take_targets(Parser *parser, const char *value) {
    CommandBit command = parser->options->command->bit;
    StringList choices = {0};
    for (int engine = 0; engine < NUM_ENGINES; engine++)
        if (engine <= ENGINE_METAL || !(command & (COMMAND_BUILD | COMMANDS_THAT_TIME)))
            VEC_PUSH(parser->arena, &choices, engine_names[engine]);
    StringList names = strings_split(parser->arena, value, ",");
    if (names.count == 0 || (names.count > 1 && !(command & (COMMAND_BUILD | COMMAND_VERIFY))))
        FAIL(parser, "'--target' needs one of %s, not '%s'", strings_join(parser->arena, &choices, " or "), value);
    parser->options->engines = 0;
    VEC_FOR(name, &names) {
        int engine = strings_find(&choices, *name);
        if (engine < 0) // The nearest spelling of `gpu` would mislead.
            FAIL(parser, "'--target' of 'kiln %s' does not take '%s'; choose %s", parser->options->command->name, *name,
                 strings_join(parser->arena, &choices, " or "));
        parser->options->engines |= engine < 0 ? 0 : 1u << engine;
    }
}

static void take_arch(Parser *parser, const char *value) {
    if (choose_among(parser, "sm_90a sm_80", value) >= 0)
        parser->options->arch = target_by_name(value);
}

static void take_cpu(Parser *parser, const char *value) {
    parser->options->cpu = choose_among(parser, "native portable", value) == 0 ? CPU_NATIVE : CPU_PORTABLE;
}

static void take_as(Parser *parser, const char *value) {
    int kind = choose_among(parser, "ast interface ir llvm ptx metal", value);
    parser->options->emit = kind < 0 ? EMIT_IR : (EmitKind)kind;
}

static void take_after(Parser *parser, const char *value) {
    StringList choices = passes_names(parser->arena);
    VEC_PUSH(parser->arena, &choices, AFTER_FRONT);
    VEC_PUSH(parser->arena, &choices, AFTER_ALL);
    if (choose(parser, &choices, value) >= 0)
        parser->options->after = value;
}

static void take_pass_list(Parser *parser, const char *value, StringList *list) {
    StringList choices = passes_names(parser->arena), names = strings_split(parser->arena, value, ",");
    VEC_FOR(name, &names)
        if (choose(parser, &choices, *name) >= 0)
            VEC_PUSH(parser->arena, list, *name);
}

static void take_passes(Parser *parser, const char *value) { take_pass_list(parser, value, &parser->options->passes); }

static void take_disable(Parser *parser, const char *value) {
    take_pass_list(parser, value, &parser->options->disabled);
    VEC_FOR(name, &parser->options->disabled)
        if (!passes_may_skip(*name))
            FAIL(parser, "the pass '%s' cannot be disabled: no kernel compiles without it", *name);
}

static void take_setting(Parser *parser, const char *value, const char *problem, StringList *list) {
    if (problem)
        FAIL(parser, "'%s %s': %s", parser->option, value, problem);
    VEC_PUSH(parser->arena, list, value);
}

static void take_define(Parser *parser, const char *value) {
    take_setting(parser, value, front_define_problem(value), &parser->options->front.defines);
}

static void take_for(Parser *parser, const char *value) {
    const char *equals = strchr(value, '=');
    take_setting(parser, value, equals && equals > value ? NULL : "expected NAME=VALUE", &parser->options->values);
}

static void take_set(Parser *parser, const char *value) {
    take_setting(parser, value, front_set_problem(value), &parser->options->front.sets);
}

static void take_include(Parser *parser, const char *value) {
    VEC_PUSH(parser->arena, &parser->options->front.include_dirs, value);
}

static bool is_c_name(const char *text) {
    for (const char *at = text; *at; at++)
        if (!(isalpha((unsigned char)*at) || *at == '_' || (at > text && isdigit((unsigned char)*at))))
            return false;
    return *text != '\0';
}

static void take_prefix(Parser *parser, const char *value) {
    if (*value && !is_c_name(value))
        FAIL(parser, "'--prefix' must be the start of a C name, and '%s' is not", value);
    parser->options->prefix = value;
}

static void take_seconds(Parser *parser, const char *value) {
    char *end;
    parser->options->seconds = strtod(value, &end);
    if (*end || !(parser->options->seconds > 0))
        FAIL(parser, "'--seconds' needs a number above 0, not '%s'", value);
}

// ---- The table

typedef struct {
    const char *name;
    const char *value; // What the help calls it; NULL for a flag.
    unsigned commands;
    const char *help; // NULL hides it.
    void (*take)(Parser *parser, const char *value);
    size_t field; // Where there is no `take`: the offset of its bool or string in Options.
} Option;

#define FIELD(name) NULL, offsetof(Options, name)

static const Option table[] = {
    {"--target", "T,...", COMMAND_BUILD, "generate code for these: cuda, metal, cpu (default: cuda,cpu)", take_targets,
     0},
    {"--target", "T", COMMAND_RUN, "cuda, metal, cpu, interp or sim (default: the GPU if there is one, else cpu)",
     take_targets, 0},
    {"--target", "T", COMMANDS_THAT_TIME, "cuda, metal or cpu (default: the GPU if there is one, else cpu)",
     take_targets, 0},
    {"--target", "T,...", COMMAND_VERIFY, "compare only these: cuda, metal, cpu, sim (default: all that are here)",
     take_targets, 0},
    {"--target", "T", COMMAND_EMIT | COMMAND_OPT | COMMAND_CHECK | COMMAND_EXPLAIN,
     "schedule for cuda (the default), metal or cpu; interp schedules nothing", take_targets, 0},
    {"-o", "DIR/NAME", COMMAND_BUILD, "where the files go (default: the source's name, in this folder)", FIELD(output)},
    {"-o", "FILE", COMMAND_TUNE, "the tuning file to make or add to (default: NAME.tuning, in this folder)",
     FIELD(output)},
    {"--seconds", "S", COMMAND_TUNE, "stop searching after this long (default: 60)", take_seconds, 0},
    {"--shared", NULL, COMMAND_BUILD, "also link DIR/libNAME.so, with the runtime inside", FIELD(shared)},
    {"--prefix", "P", COMMAND_BUILD, "what each C function's name starts with (default: launch_)", take_prefix, 0},
    {"--for", "NAME=VALUE", COMMANDS_WITH_FOR, "only the variants that a call with these values needs", take_for, 0},
    {"--function", "F", COMMAND_BUILD, "only this C function, named without the prefix", FIELD(function)},
    {"--depfile", "FILE", COMMAND_BUILD, "also write a Make rule that lists the files read", FIELD(depfile)},
    {"--save", "DIR", COMMAND_RUN, "write each output as DIR/NAME.npy, rather than print it", FIELD(save)},
    {"--stats", NULL, COMMAND_RUN, "end with a line of JSON that counts the simulator's work", FIELD(stats)},
    {"--as", "FORM", COMMAND_EMIT, "ast, interface, ir (the default), llvm, ptx or metal", take_as, 0},
    {"--after", "PASS", COMMAND_EMIT, "the IR after that pass's first run; also 'front' and 'all'", take_after, 0},
    {"--passes", "A,B", COMMAND_OPT, "the passes to run, in order", take_passes, 0},
    {"--kernel", "K", COMMANDS_ALL, "only this kernel", FIELD(front.kernel)},
    {"--arch", "ARCH", COMMAND_BUILD, "embed only sm_90a or sm_80 code (default: both)", take_arch, 0},
    {"--arch", "ARCH", COMMAND_VERIFY, "only sm_90a or sm_80 code (default: both)", take_arch, 0},
    {"--arch", "ARCH", COMMANDS_ALL & ~(COMMAND_BUILD | COMMAND_VERIFY),
     "sm_90a or sm_80 (default: the GPU present, else sm_90a)", take_arch, 0},
    {"--cpu", "MODEL", COMMAND_BUILD, "portable (the default) or native", take_cpu, 0},
    {"--cpu", "MODEL", COMMANDS_ALL & ~COMMAND_BUILD, "native (the default) or portable", take_cpu, 0},
    {"-D", "NAME=VALUE", COMMANDS_ALL, "set a const, or fix a dimension or a generic", take_define, 0},
    {"-I", "DIR", COMMANDS_ALL, "look for imports there too", take_include, 0},
    {"--set", "j.tile=256", COMMANDS_ALL, "give a schedule word to the binders of that name", take_set, 0},
    {"--disable", "PASS", COMMANDS_ALL, "skip an optional pass", take_disable, 0},
    {"-O0", NULL, COMMANDS_ALL, "skip every optional pass", FIELD(no_optional_passes)},
    {"--unchecked", NULL, COMMANDS_ALL, "drop the checks that report faults", FIELD(unchecked)},
    {"--strict", NULL, COMMANDS_ALL, "treat warnings as errors", FIELD(strict)},
    {"--tuning", "FILE", COMMANDS_ALL & ~COMMAND_TUNE, "apply the schedule words that 'kiln tune' saved",
     FIELD(tuning)},
    {"--tuning", "FILE", COMMAND_TUNE, "the same as -o", FIELD(output)},
    {"--help", NULL, COMMANDS_ALL, "show this text", FIELD(help)},
    {"-h", NULL, COMMANDS_ALL, NULL, FIELD(help)},
};

static bool is_listed(const Option *option, const Command *command) {
    return option->help && option->commands & command->bit;
}

void options_print_help(Text *out, const Command *command) {
    text_printf(out, "usage: kiln %s %s [OPTION...]\n\n%s\n\noptions:\n", command->name, command->operands,
                command->description);
    for (const Option *option = table; option < table + COUNT_OF(table); option++)
        if (is_listed(option, command))
            text_printf(out, "  %-19s%s\n",
                        arena_printf(out->arena, "%s %s", option->name, option->value ? option->value : ""),
                        option->help);
    if (command->bit & (COMMAND_EMIT | COMMAND_OPT)) {
        StringList passes = passes_names(out->arena);
        text_puts(out, "\npasses:");
        for (int i = 0; i < passes.count; i++)
            text_printf(out, "%s%s", i % 6 ? " " : "\n  ", passes.items[i]);
        text_puts(out, "\n");
    }
    text_printf(out, "\nexample:\n  %s\n", command->example);
}

// ---- Parsing

/* Whether the word is this option. A value in the same word, as in `--as=ir` and `-Idir`, goes to `value`. */
static bool spells(const char *word, const Option *option, const char **value) {
    size_t length = strlen(option->name);
    if (strncmp(word, option->name, length) != 0)
        return false;
    bool is_long = option->name[1] == '-';
    *value = word[length] ? word + length + is_long : NULL;
    return !word[length] || (is_long ? word[length] == '=' : option->value != NULL);
}

static const Option *find_option(Parser *parser, const char *word, const char **value) {
    const Command *command = parser->options->command;
    const Option *elsewhere = NULL;
    StringList choices = {0};
    for (const Option *option = table; option < table + COUNT_OF(table); option++) {
        if (spells(word, option, value)) {
            if (option->commands & command->bit)
                return option;
            elsewhere = option;
        }
        if (is_listed(option, command))
            VEC_PUSH(parser->arena, &choices, option->name);
    }
    const char *name = arena_strndup(parser->arena, word, strcspn(word, "="));
    if (elsewhere)
        FAIL(parser, "'kiln %s' does not take '%s'; see 'kiln %s --help'", command->name, elsewhere->name,
             command->name);
    else
        FAIL(parser, "unknown option '%s'%s", name, strings_hint(parser->arena, &choices, name));
    return NULL;
}

/* Returns how many words it took. */
static int take_option(Parser *parser, char *const *words) {
    const char *value = NULL;
    const Option *option = find_option(parser, words[0], &value);
    if (!option)
        return 1;
    parser->option = option->name;
    bool takes_next = option->value && !value && words[1] && strncmp(words[1], "--", 2) != 0;
    value = takes_next ? words[1] : value;
    void *field = (char *)parser->options + option->field;
    if (!option->value && value)
        FAIL(parser, "'%s' takes no value", option->name);
    else if (!option->value)
        *(bool *)field = true;
    else if (!value || (!*value && option->take != take_prefix))
        FAIL(parser, "'%s' needs a value: '%s %s'", option->name, option->name, option->value);
    else if (option->take)
        option->take(parser, value);
    else
        *(const char **)field = value;
    return 1 + takes_next;
}

/* What a second operand may have been meant as. */
static const char *operand_hint(const Command *command, const char *word, bool is_value) {
    if (is_value)
        return command->bit & COMMANDS_WITH_FOR
                   ? "; '-D NAME=VALUE' fixes a dimension or a generic, and '--for NAME=VALUE' describes one call"
                   : "; '-D NAME=VALUE' fixes a dimension or a generic";
    if (is_c_name(word))
        return "; to choose a kernel, write '--kernel' before its name";
    return command->bit & COMMANDS_WITH_VALUES ? ", and NAME=VALUE with no spaces outside quotes" : "";
}

static void take_operand(Parser *parser, const char *word) {
    Options *options = parser->options;
    size_t name_length = strcspn(word, "=/");
    bool is_value = name_length > 0 && word[name_length] == '=';
    if (is_value && options->command->bit & COMMANDS_WITH_VALUES)
        VEC_PUSH(parser->arena, &options->values, word);
    else if (!options->file)
        options->file = word;
    else
        FAIL(parser, "unexpected '%s': 'kiln %s' takes one file%s", word, options->command->name,
             operand_hint(options->command, word, is_value));
}

static void check_combination(Parser *parser) {
    Options *options = parser->options;
    if (!options->file)
        FAIL(parser, "no file given; usage: kiln %s %s", options->command->name, options->command->operands);
    if (options->stats && options->engines && !options_name_engine(options, ENGINE_SIM))
        FAIL(parser, "'--stats' needs '--target sim': only the simulator counts");
    if (options->after && options->emit != EMIT_IR)
        FAIL(parser, "'--after' needs '--as ir'");
    if (options->emit == EMIT_PTX && options_name_engine(options, ENGINE_CPU))
        FAIL(parser, "the CPU has no PTX; use '--as llvm'");
    if (options->emit == EMIT_METAL && options->engines && !options_name_engine(options, ENGINE_METAL))
        FAIL(parser, "'--as metal' is only for '--target metal'");
    if ((options->emit == EMIT_LLVM || options->emit == EMIT_PTX) && options_name_engine(options, ENGINE_METAL))
        FAIL(parser, "Metal has no LLVM IR or PTX; use '--as metal'");
    if (options->emit >= EMIT_LLVM && options_name_engine(options, ENGINE_INTERP))
        FAIL(parser, "the interpreter has no machine code; use '--as ir'");
}

bool options_parse(Options *options, const Command *command, char *const *words, Diagnostics *diags) {
    *options = (Options){.command = command, .emit = EMIT_IR, .prefix = "launch_", .seconds = 60};
    options->cpu = command->bit == COMMAND_BUILD ? CPU_PORTABLE : CPU_NATIVE;
    Parser parser = {.options = options, .diags = diags, .arena = diags->arena};
    bool only_operands = false;
    while (*words && !diags->num_errors && !options->help) {
        if (only_operands || (*words)[0] != '-') {
            take_operand(&parser, *words++);
        } else if (strcmp(*words, "--") == 0) {
            only_operands = true;
            words++;
        } else {
            words += take_option(&parser, words);
        }
    }
    if (!diags->num_errors && !options->help)
        check_combination(&parser);
    if (options->emit == EMIT_METAL)
        options->engines = 1u << ENGINE_METAL;
    if (options->stats)
        options->engines = 1u << ENGINE_SIM;
    return !diags->num_errors;
}
