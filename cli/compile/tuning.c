#include "cli/compile/tuning.h"

#include "cli/call/call.h"
#include "compiler/front/words.h"
#include "compiler/passes/regions.h"
#include "system/outputs.h"
#include "system/paths.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

static const char format_name[] = "kiln-tuning", format_version[] = "1";

// ---- Keys

static const char *kernel_key(const Function *fn, Arena *arena) {
    Text key = {.arena = arena};
    text_puts(&key, fn->name);
    VEC_FOR(arg, &fn->type_args)
        text_printf(&key, " %s=%s", arg->name, type_name(arg->type));
    OpList params = function_params(fn, arena);
    VEC_FOR(param, &params)
        if (param_role(*param) == ROLE_GENERIC) {
            text_printf(&key, " %s=", param_name(*param));
            bits_print(&key, param_type(*param), (Bits)op_attr(*param, ATTR_FIXED, 0));
        }
    return text_string(&key);
}

static const char *target_key(const Target *target) { return target->device == DEVICE_CPU ? "cpu" : target->name; }

/* FNV-1a over the lines that are not empty, so the way that an editor ends them does not matter. */
static const char *source_key(Job *job) {
    uint64_t hash = 0xcbf29ce484222325;
    VEC_FOR(source, &job->files_read) {
        StringList lines = strings_split(job->arena, (*source)->text ? (*source)->text : "", "\r\n");
        VEC_FOR(line, &lines)
            for (size_t i = 0, length = strlen(*line); i <= length; i++)
                hash = (hash ^ (unsigned char)(*line)[i]) * 0x100000001b3;
    }
    return arena_printf(job->arena, "%016" PRIx64, hash);
}

static TuningEntry *find_entry(const Tuning *tuning, const char *kernel, const char *target) {
    VEC_FOR(entry, &tuning->entries)
        if (strcmp(entry->kernel, kernel) == 0 && strcmp(entry->target, target) == 0)
            return entry;
    return NULL;
}

// ---- Reading

typedef struct {
    Job *job;
    const Source *source;
    const char *rest;
    int line;
    StringList words; // Of the current line; none at the end of the file.
    bool failed;
} Reader;

static void next_line(Reader *r) {
    r->words = (StringList){0};
    while (*r->rest && (r->words.count == 0 || r->words.items[0][0] == '#')) {
        size_t length = strcspn(r->rest, "\n");
        r->words = strings_split(r->job->arena, arena_strndup(r->job->arena, r->rest, length), " \t\r");
        r->rest += length + (r->rest[length] != '\0');
        r->line++;
    }
    if (r->words.count && r->words.items[0][0] == '#')
        r->words.count = 0;
}

static void reject(Reader *r, const char *problem) {
    if (!r->failed)
        diag_error(r->job->diags, (Span){r->source, r->line ? r->line : 1, 1, 1},
                   "this tuning file is damaged: %s; delete it, and run 'kiln tune' again", problem);
    r->failed = true;
}

static bool line_is(const Reader *r, const char *key) { return r->words.count && strcmp(r->words.items[0], key) == 0; }

/* The words after the key. */
static StringList line_values(Reader *r, const char *key) {
    if (line_is(r, key))
        return (StringList){r->words.items + 1, r->words.count - 1, 0};
    reject(r, arena_printf(r->job->arena, "expected a line that starts with '%s'", key));
    return (StringList){0};
}

static const char *take_text(Reader *r, const char *key) {
    StringList values = line_values(r, key);
    if (values.count == 0)
        reject(r, arena_printf(r->job->arena, "'%s' has no value", key));
    next_line(r);
    return strings_spaced(r->job->arena, &values);
}

static TuningEntry take_entry(Reader *r) {
    TuningEntry entry = {.kernel = take_text(r, "kernel")};
    if (line_is(r, "target") && (r->words.count != 2 || !target_by_name(r->words.items[1])))
        reject(r, "there is no such target");
    entry.target = take_text(r, "target");
    entry.source = take_text(r, "source");
    entry.timed = take_text(r, "timed");
    entry.words = line_values(r, "set");
    VEC_FOR(word, &entry.words)
        if (front_set_problem(*word))
            reject(r, arena_printf(r->job->arena, "in '%s', %s", *word, front_set_problem(*word)));
    next_line(r);
    return entry;
}

bool tuning_read(Job *job, const char *path, Tuning *tuning) {
    const Source *source = source_read(job->arena, path);
    if (!source)
        return job_fail(job, "%s", source_read_problem(job->arena, "the tuning file ", path));
    Reader r = {.job = job, .source = source, .rest = source->text};
    next_line(&r);
    if (!line_is(&r, format_name))
        return job_fail(job, "'%s' is not a tuning file, or is damaged: it does not start with '%s'", path,
                        format_name);
    const char *version = take_text(&r, format_name);
    if (!r.failed && strcmp(version, format_version) != 0)
        return job_fail(job, "the tuning file '%s' has version %s, and this Kiln reads version %s", path, version,
                        format_version);
    while (!r.failed && line_is(&r, "kernel"))
        VEC_PUSH(job->arena, &tuning->entries, take_entry(&r));
    if (!line_is(&r, "end"))
        reject(&r, "expected 'kernel' or 'end'");
    next_line(&r);
    if (r.words.count || strlen(source->text) != source->length)
        reject(&r, "something follows 'end'");
    return !r.failed;
}

static bool has_kernel(Job *job, const char *name) {
    VEC_FOR(fn, &job->functions)
        if (strcmp((*fn)->name, name) == 0)
            return true;
    return false;
}

bool tuning_load(Job *job) {
    const Options *options = &job->options;
    Tuning all = {0};
    if (!tuning_read(job, options->tuning, &all))
        return false;
    job->tuning = ARENA_NEW(job->arena, Tuning);
    const char *source = source_key(job);
    bool concerns_file = options->front.kernel != NULL;
    VEC_FOR(entry, &all.entries) {
        if (!has_kernel(job, strings_split(job->arena, entry->kernel, " ").items[0]))
            continue;
        concerns_file = true;
        if (strcmp(entry->source, source) == 0)
            VEC_PUSH(job->arena, &job->tuning->entries, *entry);
        else
            diag_warning(job->diags, (Span){0},
                         "ignoring the stale tuning of '%s' for %s in '%s': the source has changed since 'kiln tune'",
                         entry->kernel, entry->target, options->tuning);
    }
    if (!concerns_file)
        diag_warning(job->diags, (Span){0}, "ignoring the tuning file '%s': it has no kernel of '%s', and may be stale",
                     options->tuning, options->file);
    return true;
}

// ---- Writing

static bool write_file(Job *job, const char *folder, const char *name, const Tuning *tuning) {
    Text text = {.arena = job->arena};
    text_printf(&text, "%s %s\n\n", format_name, format_version);
    VEC_FOR(entry, &tuning->entries)
        text_printf(&text, "kernel %s\ntarget %s\nsource %s\ntimed %s\nset%s%s\n\n", entry->kernel, entry->target,
                    entry->source, entry->timed, entry->words.count ? " " : "",
                    strings_spaced(job->arena, &entry->words));
    text_puts(&text, "end\n");
    Outputs outputs = outputs_begin(folder, job->diags);
    outputs_write(&outputs, name, text.chars, text.length);
    return outputs_commit(&outputs);
}

bool tuning_save(Job *job, const char *path, const Function *fn, const Target *target, const char *timed,
                 StringList words) {
    const char *name = path_name(path);
    const char *folder = path_folder(job->arena, path);
    int lock = open(folder, O_RDONLY | O_CLOEXEC); // Tuners that share the file take turns.
    if (lock >= 0)
        flock(lock, LOCK_EX);
    Tuning tuning = {0};
    bool done = access(path, F_OK) != 0 || tuning_read(job, path, &tuning);
    TuningEntry entry = {kernel_key(fn, job->arena), target_key(target), source_key(job), timed, words};
    TuningEntry *old = find_entry(&tuning, entry.kernel, entry.target);
    if (old)
        *old = entry;
    else
        VEC_PUSH(job->arena, &tuning.entries, entry);
    done = done && write_file(job, folder, name, &tuning);
    if (lock >= 0)
        close(lock);
    return done;
}

// ---- Applying

const StringList *tuning_words(Job *job, const Function *fn, const Target *target) {
    if (!job->tuning || !target || fn->stage != STAGE_LOOP)
        return NULL;
    const TuningEntry *entry = find_entry(job->tuning, kernel_key(fn, job->arena), target_key(target));
    return entry && entry->words.count ? &entry->words : NULL;
}

bool tuning_is_pinned(const Options *options, const char *word) {
    size_t length = strcspn(word, "=");
    VEC_FOR(set, &options->front.sets)
        if (strcspn(*set, "=") == length && strncmp(*set, word, length) == 0)
            return true;
    return false;
}

bool tuning_takes(const Op *op, const char *word) {
    if (!op_has(op, LOOP) || !loop_index(op)->name)
        return false;
    BinderPlace place = op->kind == OP_REDUCE ? ON_REDUCTION
                        : op->kind != OP_SCAN ? ON_POINTS
                        : op_is_on_host(op)   ? ON_HOST_SCAN
                                              : ON_INNER_SCAN;
    return word_find(word)->places & place;
}

void tuning_apply(const Options *options, Function *fn, const StringList *words) {
    VEC_FOR(text, words) {
        if (tuning_is_pinned(options, *text))
            continue;
        StringList parts = strings_split(&fn->module->arena, *text, ".=");
        Literal count = {0};
        if (parts.count > 2)
            literal_from_text(parts.items[2], &count);
        FOR_NESTED_OPS(op, fn->body)
            if (tuning_takes(op, parts.items[1]) && strcmp(loop_index(op)->name, parts.items[0]) == 0)
                op_set_attr(op, word_find(parts.items[1])->attr, (int64_t)count.integer);
    }
}
