#include "common/secrets.h"
#include "decoder/base/text.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

static char *masked(const char *text, enum text_role role) {
    char copy[256];
    size_t length = secrets_mask(copy, sizeof copy, text, role);
    assert_int_equal(length, secrets_mask(NULL, sizeof copy, text, role));
    return format("%.*s", (int)length, copy);
}

TEST(test_each_shape_is_masked_once) {
    static const struct {
        const char *text, *left;
        enum text_role role;
    } rows[] = {
        {"alice:p@ss w/rd@data.invalid", "***@data.invalid", TEXT_HOST},
        {"abc123@git.invalid", "***@git.invalid", TEXT_HOST},
        {"https://abc123@git.invalid", "https://***@git.invalid", TEXT_HOST},
        {"cannot reach redis://:pw/1@db:6379/0 : refused", "cannot reach redis://***@db:6379/0 : refused"},
        {"/cache/s3:/id:pw@bucket/a.py", "/cache/s3:/***@bucket/a.py"},
        {"to user:pw@db:5432", "to ***@db:5432"},
        {"/mnt/user:pw@nas/file", "/mnt/***@nas/file"},
        {"https://alice:p", "https://***"},
        {"POST https://hooks.invalid/T0/B0/xyz failed", "POST https://hooks.invalid/*** failed"},
        {"/tmp/shard.tar?X-Amz-Signature=ab&Expires=1", "/tmp/shard.tar?***"},
        {"ready/HF_TOKEN=abcd/ef", "ready/HF_TOKEN=***"},
        {"{\"password\": \"hunter2\"}", "{\"password\": \"***\"}"},
        {"api-key: hunter2 refused", "api-key: *** refused"},
        {"header Bearer abcdef", "header Bearer ***"},
        {"Authorization: Basic YTpi", "Authorization: *** ***"},
        {"/data/hf_MadeUpMadeUp12/x.py", "/data/***/x.py"},
        {"jwt eyJtYWRlIjoidXAifQ.e30.c2ln!", "jwt ***!"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        assert_string_equal(masked(rows[i].text, rows[i].role), rows[i].left);
        assert_false(secrets_are_in(rows[i].left, rows[i].role));
        assert_true(secrets_hash(1, rows[i].text, rows[i].role) ==
                    secrets_hash(1, rows[i].left, rows[i].role));
    }
}

TEST(test_ordinary_texts_stay) {
    static const char *const texts[] = {"tcp://10.0.0.1:29500",
                                        "tcp://[fe80::a]:29500",
                                        "file:///tmp/store",
                                        "s3://bucket/shard-1",
                                        "/var/lib/jenkins/workspace@2/train.py",
                                        "/opt/lib:/usr/lib:/lib",
                                        "barrier@3",
                                        "eth0@if5",
                                        "c10d::Token::wait@plt",
                                        "hf_hub_download_to_cache_dir",
                                        "task-specific_tokenizer:ready",
                                        "next_token:12",
                                        "NET/IB : rkey=0x1234 lkey=0x5678, is NCCL_IB_PKEY=0x8001 right?",
                                        "/default_pg/0//cuda//0"};
    for (size_t i = 0; i < COUNT(texts); i++)
        assert_string_equal(masked(texts[i], TEXT_MESSAGE), texts[i]);
}

TEST(test_values_of_variables_are_masked_wherever_they_stand) {
    secrets_learn("WANDB_API_KEY", "0123abcd4567", false);
    secrets_learn("NCCL_PLUGIN_OPTS", "correct horse", true);
    secrets_learn("TOKENIZER", "llama-large", false);
    assert_string_equal(masked("/runs/x0123abcd4567y/llama-large", TEXT_ANY), "/runs/x***y/llama-large");
    assert_string_equal(masked("bad option correct horse", TEXT_MESSAGE), "bad option ***");
    assert_string_equal(masked("correct horse", TEXT_ANY), "correct horse");
}

TEST(test_a_cut_leaves_no_start_of_a_secret) {
    char copy[12];
    assert_int_equal(secrets_mask(copy, sizeof copy, "ftp://name:password@host", TEXT_ANY), sizeof copy);
    assert_memory_equal(copy, "ftp://***@ho", sizeof copy);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_shape_is_masked_once), cmocka_unit_test(test_ordinary_texts_stay),
        cmocka_unit_test(test_values_of_variables_are_masked_wherever_they_stand),
        cmocka_unit_test(test_a_cut_leaves_no_start_of_a_secret)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
