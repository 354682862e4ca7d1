/* One copy of each string, so that `==` compares them. The copies live in the table's arena. */
#pragma once

#include "support/map.h"

const char *intern(Map *table, const char *chars, size_t length);
