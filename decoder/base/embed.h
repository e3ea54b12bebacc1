/* Builds a text file into the program. */
#pragma once

/* Defines `const char name[]`, ended by NUL. `path` is from the project's root, and CMakeLists.txt must make
 * the object depend on it. */
#define EMBED_TEXT(name, path)                                                                               \
    __asm__(".pushsection .rodata\n" #name ":\n.incbin \"" SOURCE_ROOT "/" path "\"\n.byte 0\n.popsection"); \
    extern const char name[] __attribute__((visibility("hidden")))
