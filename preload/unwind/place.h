/* Where an address lies: its module and function. */
#pragma once

#include <stdint.h>

struct native_place {
    char module[512];   /* path of the mapped file */
    char build_id[41];  /* GNU build id in hex (its first 20 bytes), or "" */
    uintptr_t offset;   /* ELF virtual address: the pc minus the load bias */
    char function[256]; /* raw name of the symbol that covers the pc, or "" */
};
