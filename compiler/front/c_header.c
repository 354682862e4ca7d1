/* Imports names from a C header. libclang parses the header, followed by a probe for each name:
 *
 *   static const __typeof__((WIDTH)) kiln_probe_0 = (WIDTH);
 *
 * So clang itself expands and evaluates a macro, and an error on a probe's line only means that the name is no number.
 */
#include "compiler/front/libclang.h"
#include "compiler/front/program.h"
#include "support/spelling.h"

#include <string.h>

enum { FIRST_PROBE_LINE = 3, MAX_REPORTED_ERRORS = 5, MAX_STRUCT_BYTES = 1 << 20 };

typedef struct {
    Node *node;
    CXCursor declaration, probe; // Each has kind 0 until it is found.
    bool probe_failed;
    Spelling spelling;
} Wanted;

typedef struct {
    Program *program;
    Arena *arena;
    Clang clang;
    CXTranslationUnit unit;
    const Node *import;
    const char *path;       // Absolute.
    const char *probe_file; // Beside it, in memory only, so that the folder's name never stands in C.
    VEC(Wanted) wanted;
    Map by_name, by_probe;
} Header;

static const char *take(const Header *h, CXString string) { return libclang_string(&h->clang, h->arena, string); }

// ---- Parsing

static bool parse(Header *h, CXIndex index) {
    Text probes = {.arena = h->arena};
    const char *file_name = strrchr(h->path, '/') + 1;
    h->probe_file = arena_printf(h->arena, "%.*skiln-import.c", (int)(file_name - h->path), h->path);
    text_printf(&probes, "#include \"%s\"\ntypedef int kiln_header_has_ended;\n", file_name);
    VEC_FOR(wanted, &h->wanted) {
        const char *name = wanted->node->text;
        const char *probe = arena_printf(h->arena, "kiln_probe_%d", (int)(wanted - h->wanted.items));
        text_printf(&probes, "static const __typeof__((%s)) %s = (%s);\n", name, probe, name);
        map_put(&h->by_name, name, wanted);
        map_put(&h->by_probe, ast_intern(&h->program->ast, probe), wanted);
    }
    const char *fixed[] = {"-w", "-ferror-limit=0", "-fno-spell-checking", "-isystem", h->clang.builtin_headers};
    StringList flags = {0};
    for (int i = 0; i < COUNT_OF(fixed); i++)
        VEC_PUSH(h->arena, &flags, fixed[i]);
    VEC_FOR(folder, &h->program->options->include_dirs) {
        VEC_PUSH(h->arena, &flags, "-I");
        VEC_PUSH(h->arena, &flags, *folder);
    }
    struct CXUnsavedFile file = {h->probe_file, probes.chars, probes.length};
    unsigned options = CXTranslationUnit_DetailedPreprocessingRecord | CXTranslationUnit_SkipFunctionBodies;
    return h->clang.parseTranslationUnit2(index, h->probe_file, flags.items, flags.count, &file, 1, options,
                                          &h->unit) == CXError_Success;
}

static void note_file(CXFile file, CXSourceLocation *includers, unsigned depth, CXClientData context) {
    (void)includers;
    const Header *h = context;
    SourceList *files_read = h->program->options->files_read;
    if (!files_read || depth == 0 ||
        h->clang.Location_isInSystemHeader(h->clang.getLocationForOffset(h->unit, file, 0)))
        return;
    const Source *source = source_read(h->program->diags->arena, take(h, h->clang.getFileName(file)));
    if (source)
        VEC_PUSH(h->program->diags->arena, files_read, source);
}

/* Returns whether it is the header's own error, and not a probe's. */
static bool report_error(Header *h, CXDiagnostic error) {
    Diagnostics *diags = h->program->diags;
    CXFile file;
    unsigned line, column;
    h->clang.getExpansionLocation(h->clang.getDiagnosticLocation(error), &file, &line, &column, NULL);
    const char *path = take(h, h->clang.getFileName(file));
    bool in_probes = strcmp(path, h->probe_file) == 0;
    if (in_probes && line >= FIRST_PROBE_LINE) {
        if ((int)line - FIRST_PROBE_LINE < h->wanted.count)
            h->wanted.items[line - FIRST_PROBE_LINE].probe_failed = true;
        return false;
    }
    const Source *source = in_probes ? NULL : source_read(diags->arena, path);
    const char *message = take(h, h->clang.getDiagnosticSpelling(error));
    if (source) {
        diag_error(diags, (Span){source, (int)line, (int)column, 1}, "%s", message);
        diag_note(diags, h->import->span, "in the C header that is imported here");
    } else {
        diag_error(diags, h->import->span, "'%s' is not valid C at its end: %s", h->import->text, message);
    }
    return true;
}

static bool is_valid_c(Header *h) {
    int errors = 0;
    for (unsigned i = 0; i < h->clang.getNumDiagnostics(h->unit) && errors < MAX_REPORTED_ERRORS; i++) {
        CXDiagnostic diagnostic = h->clang.getDiagnostic(h->unit, i);
        errors += h->clang.getDiagnosticSeverity(diagnostic) >= CXDiagnostic_Error && report_error(h, diagnostic);
        h->clang.disposeDiagnostic(diagnostic);
    }
    return errors == 0;
}

static bool is_tag(CXCursor cursor) {
    return cursor.kind == CXCursor_StructDecl || cursor.kind == CXCursor_UnionDecl || cursor.kind == CXCursor_EnumDecl;
}

/* As in C, a macro hides everything else, and a tag is apart from the other names. */
static int precedence(CXCursor cursor) {
    return cursor.kind == 0 ? 0 : is_tag(cursor) ? 1 : cursor.kind == CXCursor_MacroDefinition ? 3 : 2;
}

static enum CXChildVisitResult find_declarations(CXCursor cursor, CXCursor parent, CXClientData context) {
    (void)parent;
    Header *h = context;
    if (cursor.kind != CXCursor_MacroDefinition && cursor.kind != CXCursor_EnumConstantDecl && !is_tag(cursor) &&
        cursor.kind != CXCursor_TypedefDecl && cursor.kind != CXCursor_VarDecl && cursor.kind != CXCursor_FunctionDecl)
        return CXChildVisit_Continue;
    const char *name = ast_intern(&h->program->ast, take(h, h->clang.getCursorSpelling(cursor)));
    Wanted *wanted = map_get(&h->by_name, name), *probed = map_get(&h->by_probe, name);
    if (wanted && precedence(cursor) >= precedence(wanted->declaration))
        wanted->declaration = cursor;
    if (probed)
        probed->probe = cursor;
    for (int i = 0; i < h->wanted.count && i < MAX_REPORTED_ERRORS; i++)
        spelling_consider(&h->wanted.items[i].spelling, name);
    return is_tag(cursor) ? CXChildVisit_Recurse : CXChildVisit_Continue;
}

// ---- Numbers and structs. Each reader returns NULL, or what keeps the name from being imported.

static bool scalar_type(const Header *h, CXType c_type, Type *type) {
    static const Type signed_types[] = {[1] = TYPE_I8, [2] = TYPE_I16, [4] = TYPE_I32, [8] = TYPE_I64};
    static const Type unsigned_types[] = {[1] = TYPE_U8, [2] = TYPE_U16, [4] = TYPE_U32, [8] = TYPE_U64};
    c_type = h->clang.getCanonicalType(c_type);
    if (c_type.kind == CXType_Enum)
        c_type = h->clang.getCanonicalType(h->clang.getEnumDeclIntegerType(h->clang.getTypeDeclaration(c_type)));
    if (c_type.kind >= CXType_Char_U && c_type.kind <= CXType_ULongLong)
        *type = unsigned_types[h->clang.Type_getSizeOf(c_type)];
    else if (c_type.kind >= CXType_Char_S && c_type.kind <= CXType_LongLong)
        *type = signed_types[h->clang.Type_getSizeOf(c_type)];
    else if (c_type.kind == CXType_Bool)
        *type = TYPE_BOOL;
    else if (c_type.kind == CXType_Float || c_type.kind == CXType_Double)
        *type = c_type.kind == CXType_Float ? TYPE_F32 : TYPE_F64;
    else if (c_type.kind == CXType_Float16)
        *type = TYPE_F16;
    else
        return false;
    return true;
}

static const char *describe_type(const Header *h, CXType c_type) {
    CXType plain = h->clang.getCanonicalType(c_type);
    const char *kind = "of another type";
    if (plain.kind == CXType_Pointer)
        kind = "a pointer";
    else if (plain.kind == CXType_ConstantArray || plain.kind == CXType_IncompleteArray)
        kind = "an array";
    else if (plain.kind == CXType_Record)
        kind = h->clang.getTypeDeclaration(plain).kind == CXCursor_UnionDecl ? "a union" : "a struct";
    return arena_printf(h->arena, "%s (%s)", kind, take(h, h->clang.getTypeSpelling(plain)));
}

static const char *read_number(const Header *h, const Wanted *wanted, Item *value) {
    static const char not_a_number[] = "it is a macro that does not expand to a numeric constant";
    if (wanted->probe_failed || wanted->probe.kind != CXCursor_VarDecl)
        return not_a_number;
    CXType c_type = h->clang.getCursorType(wanted->probe);
    Type type = TYPE_F64;
    if (h->clang.getCanonicalType(c_type).kind != CXType_LongDouble && !scalar_type(h, c_type, &type))
        return h->clang.getCanonicalType(c_type).kind == CXType_ConstantArray
                   ? "it is a macro that expands to a string, not to a number"
                   : arena_printf(h->arena, "it is a macro whose value is %s", describe_type(h, c_type));
    CXEvalResult result = h->clang.Cursor_Evaluate(wanted->probe);
    CXEvalResultKind kind = result ? h->clang.EvalResult_getKind(result) : CXEval_UnExposed;
    if (kind == CXEval_Float)
        *value = item_literal(wanted->node, literal_float(h->clang.EvalResult_getAsDouble(result)));
    else if (kind == CXEval_Int && h->clang.EvalResult_isUnsignedInt(result))
        *value = item_literal(wanted->node, literal_integer(h->clang.EvalResult_getAsUnsigned(result)));
    else if (kind == CXEval_Int)
        *value = item_literal(wanted->node, literal_integer(h->clang.EvalResult_getAsLongLong(result)));
    if (type == TYPE_BOOL)
        value->literal.type = TYPE_BOOL;
    h->clang.EvalResult_dispose(result);
    return kind == CXEval_Float || kind == CXEval_Int ? NULL : not_a_number;
}

typedef struct {
    const Header *header;
    StructType *record;
    const char *problem;
} FieldReader;

static enum CXVisitorResult read_field(CXCursor cursor, CXClientData context) {
    FieldReader *r = context;
    const Header *h = r->header;
    Arena *lasting = h->program->diags->arena;
    Field field = {.name = libclang_string(&h->clang, lasting, h->clang.getCursorSpelling(cursor)),
                   .offset_bytes = (int)(h->clang.Cursor_getOffsetOfField(cursor) / 8)};
    CXType c_type = h->clang.getCursorType(cursor);
    if (h->clang.Cursor_isBitField(cursor))
        r->problem = arena_printf(h->arena, "its field '%s' is a bit-field", field.name);
    else if (!scalar_type(h, c_type, &field.type))
        r->problem = arena_printf(h->arena, "its field '%s' is %s, and only integers, floats and bools can be used",
                                  field.name, describe_type(h, c_type));
    else if (r->record->fields.count == MAX_TUPLE_SIZE)
        r->problem = arena_printf(h->arena, "it has too many fields: the limit is %d", MAX_TUPLE_SIZE);
    else
        VEC_PUSH(lasting, &r->record->fields, field);
    return r->problem ? CXVisit_Break : CXVisit_Continue;
}

static bool records_equal(const StructType *a, const StructType *b) {
    bool equal = strcmp(a->canonical_name, b->canonical_name) == 0 && a->bytes == b->bytes && a->unit == b->unit &&
                 a->fields.count == b->fields.count;
    for (int i = 0; equal && i < a->fields.count; i++) {
        Field x = a->fields.items[i], y = b->fields.items[i];
        equal = strcmp(x.name, y.name) == 0 && x.type == y.type && x.offset_bytes == y.offset_bytes;
    }
    return equal;
}

/* A struct is one type, however many files import it, and by whichever typedef. */
static Item struct_type(Program *program, const StructType *record) {
    VEC_FOR(known, &program->structs)
        if (records_equal(known->record, record))
            return *known;
    int count = record->fields.count;
    Item *types = ARENA_ARRAY(program->arena, Item, count);
    for (int i = 0; i < count; i++)
        types[i] = item_of_type(record->fields.items[i].type);
    Item type = {.kind = ITEM_TUPLE, .components = types, .count = count, .size = count, .record = record};
    VEC_PUSH(program->arena, &program->structs, type);
    return type;
}

static const char *read_struct(const Header *h, const Wanted *wanted, Item *value) {
    CXType c_type = h->clang.getCursorType(wanted->declaration), plain = h->clang.getCanonicalType(c_type);
    if (plain.kind == CXType_Enum)
        return "it is an enum; import its values, each by its own name";
    if (plain.kind != CXType_Record || h->clang.getTypeDeclaration(plain).kind != CXCursor_StructDecl)
        return plain.kind == CXType_Record ? "it is a union"
                                           : arena_printf(h->arena, "it is a typedef of '%s', and not of a struct",
                                                          take(h, h->clang.getTypeSpelling(plain)));
    long long bytes = h->clang.Type_getSizeOf(c_type);
    if (bytes < 0)
        return "it is an incomplete struct, whose fields the header does not give";
    Arena *lasting = h->program->diags->arena;
    StructType *record = ARENA_NEW(lasting, StructType);
    FieldReader reader = {h, record, NULL};
    h->clang.Type_visitFields(plain, read_field, &reader);
    if (reader.problem || record->fields.count == 0)
        return reader.problem ? reader.problem : "it is a struct with no fields";
    if (bytes > MAX_STRUCT_BYTES)
        return arena_printf(h->arena, "it is too large: the limit is %d bytes", MAX_STRUCT_BYTES);
    record->name = arena_printf(lasting, "%s", wanted->node->text);
    record->c_name = arena_printf(lasting, "%s%s", is_tag(wanted->declaration) ? "struct " : "", record->name);
    record->canonical_name = libclang_string(&h->clang, lasting, h->clang.getTypeSpelling(plain));
    record->header = arena_printf(lasting, "%s", h->path);
    record->bytes = (int)bytes;
    record_choose_unit(record, (int)h->clang.Type_getAlignOf(c_type));
    *value = struct_type(h->program, record);
    return NULL;
}

static const char *read_name(const Header *h, const Wanted *wanted, Item *value) {
    switch (wanted->declaration.kind) {
    case CXCursor_MacroDefinition:
        return h->clang.Cursor_isMacroFunctionLike(wanted->declaration) ? "it is a function-like macro"
                                                                        : read_number(h, wanted, value);
    case CXCursor_EnumConstantDecl: return read_number(h, wanted, value);
    case CXCursor_VarDecl: return "it is a variable; make it a macro or an enum value";
    case CXCursor_FunctionDecl: return "it is a function; write it again as a 'fn'";
    default:
        return wanted->declaration.kind ? read_struct(h, wanted, value)
                                        : arena_printf(h->arena, "the header does not define it%s",
                                                       did_you_mean(h->arena, wanted->spelling.best));
    }
}

static void read_names(Header *h, File *importer) {
    h->clang.getInclusions(h->unit, note_file, h);
    if (!is_valid_c(h))
        return;
    h->clang.visitChildren(h->clang.getTranslationUnitCursor(h->unit), find_declarations, h);
    VEC_FOR(wanted, &h->wanted) {
        Item value = item_error();
        const char *problem =
            map_get(&h->by_name, wanted->node->text) == wanted ? read_name(h, wanted, &value) : "it is listed twice";
        value.node = wanted->node;
        if (problem)
            diag_error(h->program->diags, wanted->node->span, "cannot import '%s' from '%s': %s", wanted->node->text,
                       h->import->text, problem);
        else
            VEC_PUSH(h->arena, &importer->from_headers, value);
    }
}

void c_header_import(Program *program, File *importer, const Node *import, const char *path) {
    Arena *arena = program->arena;
    Header h = {program, arena, .import = import, .path = path, .by_name.arena = arena, .by_probe.arena = arena};
    if (strpbrk(strrchr(path, '/'), "\"\n\r")) {
        diag_error(program->diags, import->span, "C cannot #include a file with a quote or a line break in its name");
        return;
    }
    const char *problem = libclang_load(&h.clang, arena);
    if (problem) {
        diag_error(program->diags, import->span, "importing from a C header needs libclang 22: %s", problem);
        return;
    }
    VEC_FOR(name, &node_child(import, 0)->children)
        VEC_PUSH(arena, &h.wanted, (Wanted){.node = *name, .spelling.word = (*name)->text});
    CXIndex index = h.clang.createIndex(0, 0);
    if (parse(&h, index))
        read_names(&h, importer);
    else
        diag_error(program->diags, import->span, "libclang cannot parse '%s'", path);
    h.clang.disposeTranslationUnit(h.unit);
    h.clang.disposeIndex(index);
}
