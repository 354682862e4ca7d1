/* Picks among a kernel's functions, one for each combination of its generics. */
#pragma once

#include "cli/given.h"

/* The function that the values name or fit best. NULL after an error. */
Function *alternative_choose(Job *job, FunctionList functions, const GivenList *givens, Missing missing);
