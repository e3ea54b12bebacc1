#ifndef RANKTRACE_TESTS_NATIVE_SUPPORT_H
#define RANKTRACE_TESTS_NATIVE_SUPPORT_H

#include "tests/native/chain.h"
#include "tests/native/lines.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

#include <cmocka.h>

#ifndef COUNT
#define COUNT(array) (sizeof(array) / sizeof *(array))
#endif

enum { BUILDS = 4 };
/* The builds of chain.c. The first has no frame pointers. */
extern const char *const CHAIN_BUILDS[BUILDS];

typedef void chain_function(struct chain *chain);
chain_function *load_chain(const char *build);

/* Loads a build of lines.c and runs it. Returns its handle. */
void *run_lines(const char *path, struct sites *sites);
/* The ELF virtual address, according to the loader. */
uintptr_t offset_of(uintptr_t pc);

/* Whether `pcs` is the chain's stack, as backtrace() saw it, under nothing but frames of the C library. */
bool matches_chain(const struct chain *chain, const uintptr_t *pcs, size_t count);
/* The exported function that holds the address, or "". */
const char *exported_name(uintptr_t pc);

int count_descriptors(void);
void copy_file(const char *from, const char *to, size_t at_most);

/* cmocka fixtures: run a test in an empty folder of its own. */
int enter_scratch_folder(void **state);
int leave_scratch_folder(void **state);

/* Whether stacks are followed by frame records, and not by libunwind. */
#ifdef __aarch64__
enum { HAS_FRAME_RECORDS = true };
#else
enum { HAS_FRAME_RECORDS = false };
#endif

#endif
