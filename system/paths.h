/* The parts of a file's path. */
#pragma once

#include "support/arena.h"

/* What comes before the name: with its slash, or else ".". */
const char *path_folder(Arena *arena, const char *path);
/* What follows the last slash, if there is one. */
const char *path_name(const char *path);
/* The folder's absolute path, with no links. It need not exist yet. NULL if the current folder is gone. */
const char *path_real_folder(Arena *arena, const char *path);
