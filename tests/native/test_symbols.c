#include "decoder/symbols/demangle.h"
#include "decoder/symbols/symbols.h"
#include "tests/native/support.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static struct symbols symbols;
static struct sites sites, anonymous_sites;

static void expect_line(const char *module, const char *build_id, struct site site, const char *function) {
    struct source_place place;
    assert_true(symbols_resolve(&symbols, module, build_id, offset_of(site.pc), &place));
    assert_string_equal(place.function, function);
    assert_string_equal(place.file, site.file);
    assert_int_equal(place.line, site.line);
}

static void expect_no_line(const char *module, const char *build_id, struct site site, const char *function) {
    expect_line(module, build_id, (struct site){site.pc, "", 0}, function);
}

static void expect_refusal(const char *module, const char *build_id) {
    struct source_place place = {.function = "x", .line = 1};
    assert_false(symbols_resolve(&symbols, module, build_id, offset_of(sites.exported.pc), &place));
    assert_string_equal(place.function, "");
    assert_int_equal(place.line, 0);
}

static void calls_resolve_to_their_lines(void **state) {
    static const char *const modules[] = {FIXTURES "/lines.so", FIXTURES "/lines-split.so"};
    (void)state;
    for (size_t i = 0; i < COUNT(modules); i++) {
        expect_line(modules[i], LINES_BUILD_ID, sites.exported, "lines_run");
        expect_line(modules[i], LINES_BUILD_ID, sites.inlined, "inlined_function");
        expect_line(modules[i], LINES_BUILD_ID, sites.local, "local_function");
        expect_line(modules[i], LINES_BUILD_ID, sites.mangled, "job::Trainer::step");
    }
}

static void a_stripped_file_gives_exported_names(void **state) {
    (void)state;
    expect_no_line(FIXTURES "/lines-stripped.so", LINES_BUILD_ID, sites.inlined, "lines_run");
    expect_no_line(FIXTURES "/lines-stripped.so", LINES_BUILD_ID, sites.mangled, "job::Trainer::step");
    expect_no_line(FIXTURES "/lines-stripped.so", LINES_BUILD_ID, sites.local, "");
}

static void another_build_is_refused(void **state) {
    (void)state;
    expect_refusal(FIXTURES "/lines.so", "ff112233445566778899aabbccddeeff00112233");
    expect_refusal(FIXTURES "/lines.so", "0011");
    expect_refusal(FIXTURES "/lines.so", "");
    expect_refusal(FIXTURES "/anonymous.so", LINES_BUILD_ID);
    expect_line(FIXTURES "/lines.so", LINES_BUILD_ID, sites.exported, "lines_run");
}

static void without_a_build_id_the_checksum_finds_the_debug_file(void **state) {
    (void)state;
    expect_line(FIXTURES "/anonymous-split.so", "", anonymous_sites.local, "local_function");
    copy_file(FIXTURES "/anonymous-split.so", "anonymous.so", SIZE_MAX);
    copy_file(FIXTURES "/lines.debug", "anonymous.debug", SIZE_MAX);
    expect_no_line("anonymous.so", "", anonymous_sites.local, "");
}

static void a_wrong_debug_file_is_passed_over(void **state) {
    (void)state;
    copy_file(FIXTURES "/lines-split.so", "split.so", SIZE_MAX);
    assert_int_equal(mkfifo("lines.debug", 0600), 0);
    assert_int_equal(mkdir(".debug", 0700), 0);
    copy_file(FIXTURES "/anonymous.debug", ".debug/lines.debug", SIZE_MAX);
    expect_no_line("split.so", LINES_BUILD_ID, sites.exported, "lines_run");
    copy_file(FIXTURES "/lines.debug", ".debug/lines.debug", SIZE_MAX);
    expect_line("./split.so", LINES_BUILD_ID, sites.exported, "lines_run");
}

static void only_regular_elf_files_are_read(void **state) {
    static const char *const paths[] = {"", "missing", ".", "fifo", "link", "empty", "stub", "text"};
    (void)state;
    assert_int_equal(mkfifo("fifo", 0600), 0);
    assert_int_equal(symlink("fifo", "link"), 0);
    copy_file(FIXTURES "/lines.so", "empty", 0);
    copy_file(FIXTURES "/lines.so", "stub", 20);
    copy_file(FIXTURES "/CTestTestfile.cmake", "text", SIZE_MAX);
    for (size_t i = 0; i < COUNT(paths); i++) {
        expect_refusal(paths[i], "");
        expect_refusal(paths[i], LINES_BUILD_ID);
    }
}

static void many_modules_hold_no_descriptors(void **state) {
    int descriptors = count_descriptors();
    char name[32];
    (void)state;
    for (int i = 0; i < 300; i++) {
        snprintf(name, sizeof name, "%d.so", i);
        assert_int_equal(symlink(FIXTURES "/lines.so", name), 0);
        expect_line(name, LINES_BUILD_ID, sites.local, "local_function");
    }
    expect_line("0.so", LINES_BUILD_ID, sites.local, "local_function");
    assert_int_equal(count_descriptors(), descriptors);
}

static void names_lose_their_parameters(void **state) {
    static const char *const names[][2] = {
        {"main", "main"},
        {"f", "f"},
        {"", ""},
        {"_Znonsense", "_Znonsense"},
        {"_Z4stepi.cold", "step"},
        {"_Z4stepPFviE@@VERSION_1", "step"},
        {"_ZNK3job5Model4sizeEv", "job::Model::size"},
        {"_ZN3job5ModelclEi", "job::Model::operator()"},
        {"_ZN12_GLOBAL__N_14waitEv", "(anonymous namespace)::wait"},
        {"_ZN12_GLOBAL__N_15countE", "(anonymous namespace)::count"},
        {"_Z3sumIjEjT_", "sum<unsigned int>"},
        {"_ZN3joblsIiEEvT_", "job::operator<< <int>"},
        {"_ZZ4mainENKUliE_clEi", "main::{lambda(int)#1}::operator()"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT(names); i++)
        assert_string_equal(demangle(names[i][0]), names[i][1]);
}

static void a_name_cut_among_its_parameters_is_demangled(void **state) {
    char raw[256] = "_ZN3job4stepEN2at6TensorE300";
    (void)state;
    memset(raw + strlen(raw), 'x', sizeof raw - 1 - strlen(raw));
    assert_string_equal(demangle(raw), "job::step");
}

static int set_up(void **state) {
    (void)state;
    run_lines(FIXTURES "/lines.so", &sites);
    run_lines(FIXTURES "/anonymous.so", &anonymous_sites);
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    symbols_close(&symbols);
    return 0;
}

#define IN_SCRATCH_FOLDER(test) \
    cmocka_unit_test_setup_teardown(test, enter_scratch_folder, leave_scratch_folder)

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_resolve_to_their_lines),
        cmocka_unit_test(a_stripped_file_gives_exported_names),
        cmocka_unit_test(another_build_is_refused),
        IN_SCRATCH_FOLDER(without_a_build_id_the_checksum_finds_the_debug_file),
        IN_SCRATCH_FOLDER(a_wrong_debug_file_is_passed_over),
        IN_SCRATCH_FOLDER(only_regular_elf_files_are_read),
        IN_SCRATCH_FOLDER(many_modules_hold_no_descriptors),
        cmocka_unit_test(names_lose_their_parameters),
        cmocka_unit_test(a_name_cut_among_its_parameters_is_demangled),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
