/* The grammar of IR text. One op a line; docs/ir.md explains the notation. */
%define api.pure full
%define api.prefix {kir_}
%define api.token.prefix {KIR_TOKEN_}
%define api.value.type union
%define parse.error detailed
%define parse.lac full
%expect 0
%param {KirScanner *s}

%code requires {
#include "grammar/kir/scanner.h"
}

%code {
#define YYMAXDEPTH (16 * KIR_MAX_DEPTH)

static int kir_lex(KIR_STYPE *value, KirScanner *s) {
    int kind = kir_scan(s);
    value->KIR_TOKEN_WORD = s->token;
    return kind;
}

static void kir_error(KirScanner *s, const char *message) { diag_error(s->diags, s->token.span, "%s", message); }

static KirItems push(KirScanner *s, KirItems items, KirItem item) {
    VEC_PUSH(s->arena, &items, item);
    return items;
}

static KirItems join(KirScanner *s, KirItems items, KirItems more) {
    VEC_FOR(item, &more)
        items = push(s, items, *item);
    return items;
}

static KirItems only(KirScanner *s, KirItem item) { return push(s, (KirItems){0}, item); }

static KirOp *new_op(KirScanner *s, KirOp fields) {
    KirOp *op = ARENA_NEW(s->arena, KirOp);
    *op = fields;
    return op;
}
}

%token END 0 "end of file"
%token NEWLINE "end of line" DOTS "'..'"
%token <KirAtom> VALUE "%value" WORD "name" LITERAL "constant" STRING "string" CAST "typed constant"
%token <KirAtom> KERNEL "'kernel'" IF "'if'" IN "'in'" ELSE "'else'" '}'

%type <KirAtom> any_word op_name attr_value
%type <KirItem> operand definition type_arg predicate attr
%type <KirItems> operands definitions type_args type_arg_list stored attrs args
%type <KirPlace> place
%type <KirOp *> kernel op call form
%type <KirOps> ops lines
%type <KirRegion> region
%type <KirRegions> regions some_regions

%%

file: %empty | file NEWLINE | file kernel { VEC_PUSH(s->arena, &s->kernels, $kernel); };

kernel: KERNEL any_word type_args attrs region {
    $$ = new_op(s, (KirOp){.name = $KERNEL, .index = $any_word, .operands = $type_args, .attrs = $attrs});
    VEC_PUSH(s->arena, &$$->regions, $region);
};

any_word: WORD | LITERAL | KERNEL | IF | IN | ELSE;

type_args
    : %empty                        { $$ = (KirItems){0}; }
    | '<' type_arg_list '>'         { $$ = $2; };
type_arg_list
    : type_arg                      { $$ = only(s, $1); }
    | type_arg_list ',' type_arg    { $$ = push(s, $1, $3); };
type_arg: any_word '=' WORD         { $$ = (KirItem){$1, $3}; };

region: args '{' ops '}'[end]       { $$ = (KirRegion){$args, $ops, $end.span}; };
args
    : %empty                        { $$ = (KirItems){0}; }
    | '|' definitions '|'           { $$ = $2; };
ops
    : lines
    | lines op                      { $$ = $1; VEC_PUSH(s->arena, &$$, $op); };
lines
    : %empty                        { $$ = (KirOps){0}; }
    | ops NEWLINE                   { $$ = $1; };

op
    : call
    | definitions '=' call          { $$ = $call; $$->results = $definitions; };
call: op_name form attrs place regions {
    $$ = $form;
    $$->name = $op_name;
    $$->attrs = $attrs;
    $$->place = $place;
    $$->regions = $regions;
};
op_name: WORD | IF;

form
    : %empty                        { $$ = new_op(s, (KirOp){0}); }
    | operands                      { $$ = new_op(s, (KirOp){.operands = $operands}); }
    | VALUE '[' operands ']' stored predicate {
        KirItems all = join(s, join(s, only(s, (KirItem){.atom = $VALUE}), $operands), $stored);
        $$ = new_op(s, (KirOp){.form = KIR_ACCESS, .operands = all, .num_indices = $operands.count,
                               .predicate = $predicate});
    }
    | VALUE IN operand DOTS operands {
        $$ = new_op(s, (KirOp){.form = KIR_RANGE, .index = $VALUE, .operands = join(s, only(s, $operand), $operands)});
    };
stored
    : %empty                        { $$ = (KirItems){0}; }
    | '=' operands                  { $$ = $2; };
predicate
    : %empty                        { $$ = (KirItem){0}; }
    | IF operand                    { $$ = $2; };

operands
    : operand                       { $$ = only(s, $1); }
    | operands ',' operand          { $$ = push(s, $1, $3); };
operand
    : VALUE                         { $$ = (KirItem){.atom = $1}; }
    | LITERAL                       { $$ = (KirItem){.atom = $1}; }
    | CAST LITERAL ')'              { $$ = (KirItem){$LITERAL, $CAST}; };

definitions
    : definition                    { $$ = only(s, $1); }
    | definitions ',' definition    { $$ = push(s, $1, $3); };
definition: VALUE ':' WORD          { $$ = (KirItem){$VALUE, $WORD}; };

attrs
    : %empty                        { $$ = (KirItems){0}; }
    | attrs attr                    { $$ = push(s, $1, $2); };
attr
    : WORD                          { $$ = (KirItem){.atom = $1}; }
    | WORD '=' attr_value           { $$ = (KirItem){$1, $3}; };
attr_value: any_word | STRING;

place
    : %empty                              { $$ = (KirPlace){0}; }
    | '@' STRING ':' LITERAL ':' LITERAL  { $$ = (KirPlace){$2, $4, $6}; };

regions
    : %empty                        { $$ = (KirRegions){0}; }
    | some_regions;
some_regions
    : region                        { $$ = (KirRegions){0}; VEC_PUSH(s->arena, &$$, $region); }
    | some_regions ELSE region      { $$ = $1; VEC_PUSH(s->arena, &$$, $region); };

%%

bool kir_parse_source(Arena *arena, Diagnostics *diags, const Source *source, KirOps *kernels) {
    KirScanner s = {arena, diags, source, .cursor = source->text, .line_start = source->text, .line = 1};
    bool parsed = kir_parse(&s) == 0;
    *kernels = s.kernels;
    return parsed;
}
