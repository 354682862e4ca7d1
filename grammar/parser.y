/* The language's grammar. Actions build the tree and nothing else. Words that are not reserved, such as `out` or
 * `tile`, are names here, and the front end checks that the right one stands in each place. */
%require "3.8"
%define api.prefix {tile_}
%define api.token.prefix {TOKEN_}
%define api.pure full
%define api.location.type {Place}
%define parse.error custom
%define parse.lac full
%locations
%param {Parser *p}
%expect 0

%code requires {
#include "grammar/parser_state.h"
}

%code {
#define YYLLOC_DEFAULT(place, parts, count)                                                                            \
    ((place) = YYRHSLOC(parts, (count) ? 1 : 0), (place).end = YYRHSLOC(parts, count).end)

#define CHILDREN(...) (Node *[]){__VA_ARGS__}, COUNT_OF(((Node *[]){__VA_ARGS__}))
#define NAMED(place, kind, text, ...) tree_node(p, place, NODE_##kind, text, CHILDREN(__VA_ARGS__))
#define NODE(place, kind, ...) NAMED(place, kind, NULL, __VA_ARGS__)
#define LEAF(place, kind, text) tree_node(p, place, NODE_##kind, text, NULL, 0)
#define EMPTY(place) LEAF(place, LIST, NULL)
#define UNARY(place, op, x) tree_with_operator(NODE(place, UNARY, x), OPERATOR_##op)
#define BINARY(place, op, x, y) tree_with_operator(NODE(place, BINARY, x, y), OPERATOR_##op)

static int tile_lex(TILE_STYPE *value, Place *place, Parser *p) { return parser_next_token(p, &value->text, place); }

/* Bison calls this only when its stack is full. */
static void tile_error(const Place *place, Parser *p, const char *message) {
    (void)message;
    parser_refuse_depth(p, *place);
}
}

%union {
    Node *node;
    const char *text;
    Operator op;
}

%token END 0
%token <text> NAME INTEGER FLOAT STRING
%token IMPORT "import" CONST "const" FN "fn" KERNEL "kernel" RETURN "return" LET "let" VAR "var" SCRATCH "scratch"
%token SEMAPHORE "semaphore" GRID "grid" EACH "each" SCAN "scan" WHILE "while" BREAK "break" IF "if" ELSE "else"
%token FOR "for" IN "in" DMA "dma" WAIT "wait" ATOMIC "atomic" REQUIRE "require" ASSERT "assert"
%token TRUE "true" FALSE "false"
%token DOTS ".." PLUS_COLON "+:" ARROW "->" SHL "<<" SHR ">>" EQ "==" NE "!=" LE "<=" GE ">=" AND "&&" OR "||"
%token ADD_ASSIGN "+=" SUB_ASSIGN "-=" MUL_ASSIGN "*=" DIV_ASSIGN "/=" AND_ASSIGN "&=" OR_ASSIGN "|=" XOR_ASSIGN "^="
%token RELAXED // The name `relaxed`, where a call follows it.
%token BAD     // Text that is no token.
%token RESUME  // The skipped rest of a statement that had an error.

%type <node> item function name names generics generic_list generic alternatives params param_list param
%type <node> type types annotation block statements statement if pattern patterns value atomic
%type <node> binders binder words atoms atom filter subscripts subscript arguments expressions generic_arguments
%type <node> expression comparison arithmetic unary postfix primary call method number
%type <op> assign compare

%right '?' ':'
%left "||"
%left "&&"
%left '|'
%left '^'
%left '&'
%left "<<" ">>"
%left '+' '-'
%left '*' '/' '%'

%%

file: %empty
    | file item { tree_append(p, p->file, $item); }
    | file ';'

item: "import" STRING ';'                              { $$ = NAMED(@STRING, IMPORT, $STRING, NULL); }
    | "import" STRING '(' names comma ')' ';'          { $$ = NAMED(@STRING, IMPORT, $STRING, $names); }
    | "const" NAME annotation '=' expression ';'       { $$ = NAMED(@NAME, CONST, $NAME, $annotation, $expression); }
    | "fn" function                                    { $$ = $function; }
    | "kernel" NAME generics '(' params ')' block      { $$ = NAMED(@NAME, KERNEL, $NAME, $params, $block, $generics); }

function: NAME '(' params ')' '=' expression ';'       { $$ = NAMED(@NAME, FN, $NAME, $params, $expression); }
    | NAME '(' params ')' block                        { $$ = NAMED(@NAME, FN, $NAME, $params, $block); }

comma: %empty | ','

name: NAME                                             { $$ = LEAF(@$, NAME, $NAME); }

names: name                                            { $$ = NODE(@$, LIST, $name); }
    | names[list] ',' name                             { $$ = tree_append(p, $list, $name); }

generics: %empty                                       { $$ = EMPTY(@$); }
    | '<' generic_list comma '>'                       { $$ = $generic_list; }

generic_list: generic                                  { $$ = NODE(@$, LIST, $generic); }
    | generic_list[list] ',' generic                   { $$ = tree_append(p, $list, $generic); }

generic: NAME ':' alternatives[list]                   { $$ = tree_from_list(p, @NAME, NODE_GENERIC, $NAME, $list); }

alternatives: unary                                    { $$ = NODE(@$, LIST, $unary); }
    | alternatives[list] '|' unary                     { $$ = tree_append(p, $list, $unary); }

params: %empty                                         { $$ = EMPTY(@$); }
    | param_list comma                                 { $$ = $param_list; }

param_list: param                                      { $$ = NODE(@$, LIST, $param); }
    | param_list[list] ',' param                       { $$ = tree_append(p, $list, $param); }

param: NAME annotation                                 { $$ = NAMED(@NAME, PARAM, $NAME, $annotation, NULL); }
    | name[mode] NAME ':' type                         { $$ = NAMED(@NAME, PARAM, $NAME, $type, $mode); }

annotation: %empty                                     { $$ = NULL; }
    | ':' type                                         { $$ = $type; }

type: name
    | name '[' arguments ']'                           { $$ = NODE(@$, ARRAY_TYPE, $name, $arguments, NULL); }
    | name[layout] name[element] '[' arguments ']'     { $$ = NODE(@$, ARRAY_TYPE, $element, $arguments, $layout); }
    | '(' types ')'                                    { $$ = tree_from_list(p, @$, NODE_TUPLE, NULL, $types); }

types: type[first] ',' type[second]                    { $$ = NODE(@$, LIST, $first, $second); }
    | types[list] ',' type                             { $$ = tree_append(p, $list, $type); }

/* ---- Statements */

block: '{' statements '}'                              { $$ = tree_from_list(p, @1, NODE_BLOCK, NULL, $statements); }

statements: %empty                                     { $$ = EMPTY(@$); }
    | statements[list] statement                       { $$ = tree_append(p, $list, $statement); }
    | statements ';'
    | statements[list] error RESUME                    { $$ = $list; yyerrok; }

statement: block
    | if
    | "let" pattern annotation '=' value ';'           { $$ = NODE(@1, LET, $pattern, $annotation, $value); }
    | "var" pattern annotation '=' value ';'           { $$ = NODE(@1, VAR, $pattern, $annotation, $value); }
    | "let" function                                   { $$ = $function; }
    | postfix assign value ';'                         { $$ = tree_with_operator(NODE(@$, ASSIGN, $1, $3), $assign); }
    | atomic ';'
    | call ';'
    | method ';'
    | NAME '<' generic_arguments[generics] '>' '(' arguments ')' ';'
                                                       { $$ = NAMED(@NAME, CALL, $NAME, $arguments, $generics); }
    | "grid" block                                     { $$ = NODE(@1, GRID, EMPTY(@1), $block); }
    | "grid" binders block                             { $$ = NODE(@1, GRID, $binders, $block); }
    | "each" binders block                             { $$ = NODE(@1, EACH, $binders, $block); }
    | "scan" binders block                             { $$ = NODE(@1, SCAN, $binders, $block); }
    | "while" expression block                         { $$ = NODE(@1, WHILE, $expression, $block); }
    | "break" ';'                                      { $$ = LEAF(@1, BREAK, NULL); }
    | "return" expression ';'                          { $$ = NODE(@1, RETURN, $expression); }
    | "scratch" NAME ':' type ';'                      { $$ = NAMED(@NAME, SCRATCH, $NAME, $type); }
    | "semaphore" NAME ';'                             { $$ = NAMED(@NAME, SEMAPHORE, $NAME, NULL); }
    | "semaphore" NAME '[' expression ']' ';'          { $$ = NAMED(@NAME, SEMAPHORE, $NAME, $expression); }
    | "dma" postfix[from] "->" postfix[to] ';'         { $$ = NODE(@1, DMA, $from, $to, NULL); }
    | "dma" postfix[from] "->" postfix[to] NAME postfix[semaphore] ';'
                                                       { Node *signal = NAMED(@NAME, SIGNAL, $NAME, $semaphore);
                                                         $$ = NODE(@1, DMA, $from, $to, signal); }
    | "wait" postfix ';'                               { $$ = NODE(@1, WAIT, $postfix); }
    | "require" expression ';'                         { $$ = NAMED(@$, REQUIRE, tree_excerpt(p, @2), $expression); }
    | "assert" expression ';'                          { $$ = NAMED(@$, ASSERT, tree_excerpt(p, @2), $expression); }

if: "if" expression block                              { $$ = NODE(@1, IF, $expression, $block, NULL); }
    | "if" expression block[yes] "else" block[no]      { $$ = NODE(@1, IF, $expression, $yes, $no); }
    | "if" expression block[yes] "else" if[no]         { $$ = NODE(@1, IF, $expression, $yes, $no); }

pattern: name
    | '(' patterns comma ')'                           { $$ = tree_from_list(p, @$, NODE_TUPLE, NULL, $patterns); }

patterns: pattern[first] ',' pattern[second]           { $$ = NODE(@$, LIST, $first, $second); }
    | patterns[list] ',' pattern                       { $$ = tree_append(p, $list, $pattern); }

value: expression | atomic

atomic: "atomic" postfix assign expression             { $$ = tree_with_operator(NODE(@$, ATOMIC, $2, $4), $assign); }
    | "atomic" postfix NAME '=' expression             { $$ = NAMED(@$, ATOMIC, $NAME, $postfix, $expression); }

assign: '=' { $$ = OPERATOR_NONE; }
    | "+="  { $$ = OPERATOR_ADD; }
    | "-="  { $$ = OPERATOR_SUB; }
    | "*="  { $$ = OPERATOR_MUL; }
    | "/="  { $$ = OPERATOR_DIV; }
    | "&="  { $$ = OPERATOR_BIT_AND; }
    | "|="  { $$ = OPERATOR_BIT_OR; }
    | "^="  { $$ = OPERATOR_BIT_XOR; }

generic_arguments: arithmetic                          { $$ = NODE(@$, LIST, $arithmetic); }
    | generic_arguments[list] ',' arithmetic           { $$ = tree_append(p, $list, $arithmetic); }

/* ---- Binders */

binders: binder                                        { $$ = NODE(@$, LIST, $binder); }
    | binders[list] ',' binder                         { $$ = tree_append(p, $list, $binder); }

binder: NAME "in" expression[hi] words                 { $$ = NAMED(@NAME, BINDER, $NAME, NULL, $hi, $words); }
    | NAME "in" expression[lo] ".." expression[hi] words
                                                       { $$ = NAMED(@NAME, BINDER, $NAME, $lo, $hi, $words); }

words: %empty                                          { $$ = EMPTY(@$); }
    | atoms

atoms: name                                            { $$ = tree_add_to_words(p, EMPTY(@$), $name); }
    | atoms[list] atom                                 { $$ = tree_add_to_words(p, $list, $atom); }

atom: name
    | number
    | '-' number                                       { $$ = UNARY(@$, SUB, $number); }
    | '(' expression ')'                               { $$ = $expression; }

/* ---- Expressions */

expression: comparison
    | expression[x] "||" expression[y]                 { $$ = BINARY(@$, OR, $x, $y); }
    | expression[x] "&&" expression[y]                 { $$ = BINARY(@$, AND, $x, $y); }
    | expression[c] '?' expression[x] ':' expression[y] { $$ = NODE(@$, CONDITIONAL, $c, $x, $y); }

comparison: arithmetic
    | arithmetic[x] compare arithmetic[y]              { $$ = tree_with_operator(NODE(@$, BINARY, $x, $y), $compare); }

compare: "==" { $$ = OPERATOR_EQ; }
    | "!="    { $$ = OPERATOR_NE; }
    | '<'     { $$ = OPERATOR_LT; }
    | "<="    { $$ = OPERATOR_LE; }
    | '>'     { $$ = OPERATOR_GT; }
    | ">="    { $$ = OPERATOR_GE; }

arithmetic: unary
    | arithmetic[x] '|' arithmetic[y]                  { $$ = BINARY(@$, BIT_OR, $x, $y); }
    | arithmetic[x] '^' arithmetic[y]                  { $$ = BINARY(@$, BIT_XOR, $x, $y); }
    | arithmetic[x] '&' arithmetic[y]                  { $$ = BINARY(@$, BIT_AND, $x, $y); }
    | arithmetic[x] "<<" arithmetic[y]                 { $$ = BINARY(@$, SHL, $x, $y); }
    | arithmetic[x] ">>" arithmetic[y]                 { $$ = BINARY(@$, SHR, $x, $y); }
    | arithmetic[x] '+' arithmetic[y]                  { $$ = BINARY(@$, ADD, $x, $y); }
    | arithmetic[x] '-' arithmetic[y]                  { $$ = BINARY(@$, SUB, $x, $y); }
    | arithmetic[x] '*' arithmetic[y]                  { $$ = BINARY(@$, MUL, $x, $y); }
    | arithmetic[x] '/' arithmetic[y]                  { $$ = BINARY(@$, DIV, $x, $y); }
    | arithmetic[x] '%' arithmetic[y]                  { $$ = BINARY(@$, MOD, $x, $y); }

unary: postfix
    | '-' unary[x]                                     { $$ = UNARY(@$, SUB, $x); }
    | '!' unary[x]                                     { $$ = UNARY(@$, NOT, $x); }
    | '~' unary[x]                                     { $$ = UNARY(@$, BIT_NOT, $x); }

postfix: primary
    | postfix[base] '[' subscripts comma ']'           { $$ = NODE(@$, INDEX, $base, $subscripts); }
    | postfix[base] '.' NAME                           { $$ = NAMED(@$, FIELD, $NAME, $base); }
    | method

/* Never valid. It is parsed so that the front end, which knows the names, can say what to write for `tl.exp(x)`. */
method: postfix[base] '.' call                         { $$ = NAMED(@$, METHOD, $call->text, $base); }

primary: name
    | number
    | call
    | RELAXED call                                     { $$ = NODE(@$, RELAXED, $call); }
    | "true"                                           { $$ = LEAF(@$, BOOL, "true"); }
    | "false"                                          { $$ = LEAF(@$, BOOL, "false"); }
    | STRING                                           { $$ = LEAF(@$, STRING, $STRING); }
    | '(' expressions comma ')'                        { $$ = tree_parenthesised(p, @$, $expressions); }

number: INTEGER                                        { $$ = LEAF(@$, INTEGER, $INTEGER); }
    | FLOAT                                            { $$ = LEAF(@$, FLOAT, $FLOAT); }

call: NAME '(' arguments ')'                           { $$ = NAMED(@$, CALL, $NAME, $arguments, NULL); }
    | NAME '(' expressions "for" binders filter ')'    { $$ = NAMED(@$, REDUCTION, $NAME, $3, $binders, $filter); }

filter: %empty                                         { $$ = NULL; }
    | "if" expression                                  { $$ = $expression; }

arguments: %empty                                      { $$ = EMPTY(@$); }
    | expressions comma                                { $$ = $expressions; }

expressions: expression                                { $$ = NODE(@$, LIST, $expression); }
    | expressions[list] ',' expression                 { $$ = tree_append(p, $list, $expression); }

subscripts: subscript                                  { $$ = NODE(@$, LIST, $subscript); }
    | subscripts[list] ',' subscript                   { $$ = tree_append(p, $list, $subscript); }

subscript: expression
    | expression[start] "+:" expression[size]          { $$ = NODE(@$, SLICE, $start, $size); }
    | ':'                                              { $$ = NODE(@$, SLICE, NULL, NULL); }

%%

static int yyreport_syntax_error(const yypcontext_t *context, Parser *p) {
    yysymbol_kind_t kinds[YYNTOKENS];
    const char *wanted[YYNTOKENS];
    int count = yypcontext_expected_tokens(context, kinds, YYNTOKENS);
    for (int i = 0; i < count; i++)
        wanted[i] = yysymbol_name(kinds[i]);
    parser_report(p, (Wanted){wanted, count});
    return 0;
}
