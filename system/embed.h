/* Puts a file inside the program, so that it works wherever it is copied: `name` has `name_bytes` bytes. */
#pragma once

#include <stdint.h>

#ifdef __APPLE__
#define EMBED_SECTION "__TEXT,__const"
#else
#define EMBED_SECTION ".rodata"
#endif

#define EMBED(name, path)                                                                                              \
    __asm__(".pushsection " EMBED_SECTION "\n" #name ":\n1:\n.incbin \"" path "\"\n2:\n.p2align 3\n" #name             \
            "_bytes:\n.quad 2b - 1b\n.popsection");                                                                    \
    extern const char name[] __asm__(#name) __attribute__((visibility("hidden")));                                     \
    extern const uint64_t name##_bytes __asm__(#name "_bytes") __attribute__((visibility("hidden")))
