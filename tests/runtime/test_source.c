/* A chunk's memory grows with what is read into it. */
#include "runtime/files/source.h"
#include "tests/io/scratch.h"

static void a_chunk_grows_without_reserving_its_limit(void **state) {
    (void)state;
    /* The short records fill the first slab, so the long ones move them. */
    enum { SHORT_RECORDS = 10000, LONG_RECORDS = 3, LONG_BYTES = 1 << 20 };
    const ls_chunk_limits BEYOND_ANY_MEMORY = {SHORT_RECORDS + LONG_RECORDS + 1, (int64_t)1 << 56};
    ls_text lines = {0};
    for (int i = 0; i < SHORT_RECORDS + LONG_RECORDS; i++)
        ls_text_printf(&lines, "%*c\n", i < SHORT_RECORDS ? 1 : LONG_BYTES, 'a' + i % 26);
    scratch_path path = save("in.txt", (ls_span){lines.data, lines.length});

    ls_pool pool = {0};
    loomstep_error error;
    loomstep_job_options options = {0};
    loomstep_port port = {.width = 1, .vocabulary = 256};
    ls_source_request request = {.path = path.text, .options = &options, .input = &port};
    ls_tokenizer_spec bytes = {.start = -1, .stop = -1};
    ls_source *source;
    ls_chunk *chunk = calloc(1, sizeof *chunk);
    bool last = false;
    assert_int_equal(ls_tokenizer_create(&bytes, &pool, &request.tokenizer, &error), LOOMSTEP_OK);
    assert_int_equal(ls_source_open(&request, &source, &error), LOOMSTEP_OK);
    require(ls_source_read(source, BEYOND_ANY_MEMORY, chunk, &last, &(double){0}, &error) == LOOMSTEP_OK, "%s",
            error.message);

    assert_int_equal(chunk->count, SHORT_RECORDS + LONG_RECORDS);
    for (int i = 0; i < chunk->count; i++)
        assert_int_equal(ls_record_ids(chunk, i)[ls_record_length(chunk, i) - 1], 'a' + i % 26);
    ls_chunk_free(chunk);
    ls_source_close(source);
    ls_pool_free(&pool);
    free(lines.data);
}

int main(void) {
    const struct CMUnitTest tests[] = {scratch_test(a_chunk_grows_without_reserving_its_limit)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
