#include "preload/unwind/names.h"
#include "preload/unwind/unwind.h"
#include "tests/native/support.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void expect(uintptr_t pc, const char *module, const char *build_id, const char *function) {
    struct native_place place;
    char path[PATH_MAX];
    assert_non_null(realpath(module, path));
    for (int pass = 0; pass < 2; pass++) { /* the second answer is the cached one */
        memset(&place, 'x', sizeof place);
        assert_true(native_describe(pc, &place));
        assert_string_equal(place.module, path);
        assert_int_equal(place.offset, offset_of(pc));
        assert_string_equal(place.function, function);
        if (build_id)
            assert_string_equal(place.build_id, build_id);
    }
}

static void exported_and_local_functions_are_named(void **state) {
    struct sites sites;
    (void)state;
    void *handle = run_lines(FIXTURES "/lines.so", &sites);
    expect(sites.exported.pc, FIXTURES "/lines.so", LINES_BUILD_ID, "lines_run");
    expect(sites.local.pc, FIXTURES "/lines.so", LINES_BUILD_ID, "local_function");
    expect(sites.mangled.pc, FIXTURES "/lines.so", LINES_BUILD_ID, "_ZN3job7Trainer4stepEi");
    dlclose(handle);
}

static void a_stripped_function_does_not_take_its_neighbours_name(void **state) {
    struct sites sites;
    (void)state;
    void *handle = run_lines(FIXTURES "/lines-stripped.so", &sites);
    expect(sites.local.pc, FIXTURES "/lines-stripped.so", LINES_BUILD_ID, "");
    expect(sites.exported.pc, FIXTURES "/lines-stripped.so", LINES_BUILD_ID, "lines_run");
    expect(sites.mangled.pc, FIXTURES "/lines-stripped.so", LINES_BUILD_ID, "_ZN3job7Trainer4stepEi");
    dlclose(handle);
}

static void a_module_may_lack_a_build_id(void **state) {
    struct sites sites;
    (void)state;
    void *handle = run_lines(FIXTURES "/anonymous.so", &sites);
    expect(sites.local.pc, FIXTURES "/anonymous.so", "", "local_function");
    dlclose(handle);
}

static void the_executable_has_its_real_path(void **state) {
    (void)state;
    expect((uintptr_t)the_executable_has_its_real_path, "/proc/self/exe", NULL, __func__);
}

static void the_plainest_alias_is_chosen(void **state) {
    struct native_place place;
    (void)state;
    assert_true(native_describe((uintptr_t)dlsym(RTLD_NEXT, "getppid"), &place));
    assert_string_equal(place.function, "getppid");
}

static void the_vdso_is_read_from_memory(void **state) {
    struct native_place place;
    void *vdso = dlopen("linux-vdso.so.1", RTLD_NOW | RTLD_NOLOAD);
    void *function = vdso ? dlsym(vdso, "__vdso_clock_gettime") : NULL;
    (void)state;
    if (!function)
        skip();
    assert_true(native_describe((uintptr_t)function, &place));
    assert_string_equal(place.module, "[vdso]");
    assert_string_equal(place.function, "clock_gettime");
}

static void other_memory_has_no_place(void **state) {
    struct native_place place;
    void *generated = mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const uintptr_t addresses[] = {0, UINTPTR_MAX, (uintptr_t)state, (uintptr_t)generated};
    for (size_t i = 0; i < COUNT(addresses); i++) {
        assert_false(native_describe(addresses[i], &place));
        assert_string_equal(place.module, "");
    }
    munmap(generated, 4096);
}

static void an_unloaded_module_is_forgotten(void **state) {
    struct native_place place;
    struct sites sites;
    (void)state;
    void *handle = run_lines(FIXTURES "/lines.so", &sites);
    assert_true(native_describe(sites.local.pc, &place));
    dlclose(handle);
    assert_false(native_describe(sites.local.pc, &place));
    expect((uintptr_t)load_chain(CHAIN_BUILDS[0]), CHAIN_BUILDS[0], NULL, "chain_run");
}

static void a_replaced_file_lends_no_names(void **state) {
    struct sites sites;
    (void)state;
    copy_file(FIXTURES "/lines.so", "with space.so", SIZE_MAX);
    void *handle = run_lines("./with space.so", &sites);
    assert_int_equal(unlink("with space.so"), 0);
    copy_file(CHAIN_BUILDS[0], "with space.so", SIZE_MAX);
    usleep(1100000); /* until the mappings are read again */
    expect(sites.local.pc, "with space.so", LINES_BUILD_ID, "");
    dlclose(handle);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exported_and_local_functions_are_named),
        cmocka_unit_test(a_stripped_function_does_not_take_its_neighbours_name),
        cmocka_unit_test(a_module_may_lack_a_build_id),
        cmocka_unit_test(the_executable_has_its_real_path),
        cmocka_unit_test(the_plainest_alias_is_chosen),
        cmocka_unit_test(the_vdso_is_read_from_memory),
        cmocka_unit_test(other_memory_has_no_place),
        cmocka_unit_test(an_unloaded_module_is_forgotten),
        cmocka_unit_test_setup_teardown(a_replaced_file_lends_no_names, enter_scratch_folder,
                                        leave_scratch_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
