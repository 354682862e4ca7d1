/* Shared libraries that are built on demand, and kept on disk under a hash of all that goes into them. */
#pragma once

#include "system/outputs.h"

/* Adds one of the things that go into a library. No other sequence of them gives the same key. */
void cache_key_add(Text *key, const char *bytes, size_t length);

/* Writes a library at `path`, with any other files among the temporary ones. False after an error. */
typedef bool (*CacheBuilder)(void *context, Outputs *temporary, const char *path);

/* The handle that dlopen gives for the key's library. NULL after an error. */
void *cache_load(const Text *key, Diagnostics *diags, CacheBuilder build, void *context);
