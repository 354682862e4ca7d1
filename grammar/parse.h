/* Source text to syntax tree. */
#pragma once

#include "grammar/ast.h"

/* The file's tree, or NULL after reporting its syntax errors. */
Node *parse_source(Ast *ast, const Source *source, Diagnostics *diags);
