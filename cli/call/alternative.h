/* Picks among a kernel's functions, one for each combination of its generics. */
#pragma once

#include "cli/call/given.h"

/* What becomes of an integer or bool generic that no value decides. */
typedef enum { UNDECIDED_IS_ERROR, UNDECIDED_TAKES_FIRST } Undecided;

/* The function that the values name or fit best. NULL after an error. */
Function *alternative_choose(Job *job, FunctionList functions, const GivenList *givens, Undecided undecided);
