/* FASTA, tables and JSON lines, as people save them. */
#include "base/numbers.h"
#include "tests/io/record_checks.h"

static void fasta_layout_does_not_matter(void **state) {
    (void)state;
    const char *forms[] = {
        ">a first\nMKVL\n>b\n>a\tagain\nGG\n",
        ">a\nMK\nVL\n\n>b\n\n>a\nG\nG",
        "\357\273\277>a\r\nMKVL\r\n>b\r\n\357\273\277>a\r\nGG\r\n",
        ">a\rMK\rVL\r>b\r>a\rGG\r",
        "\n; comment\n> a caf\xe9\n MK V\tL \n;another\n >b\n>a\nGG\n\n",
    };
    for (int i = 0; i < LS_COUNT(forms); i++) assert_reads("in.fasta", forms[i], NULL, "[a=MKVL][b=][a=GG]");
    assert_reads("in.fa", ">\nmk*\n>last", NULL, "[1=mk*][last=]");
}

static void fasta_faults_have_a_line(void **state) {
    (void)state;
    assert_rejects("in.fa", BYTES("\nMKV\n>a\nMK\n"), NULL, "in.fa:2: FASTA starts with a '>' line, not 'MKV'");
    const char *content = ">a\nMK\n>b\nM K\n\nV*\nL\n";
    assert_locates("in.fa", content, NULL, 2, 1, "in.fa:4: record 2 ('b'): fault");
    assert_locates("in.fa", content, NULL, 2, 2, "in.fa:6: ");
    assert_locates("in.fa", content, NULL, 2, 4, "in.fa:7: ");
}

static void table_layout_does_not_matter(void **state) {
    (void)state;
    const char *forms[] = {
        "id,text\nx,\"a, b\"\ny,\nx,NA\n",
        "\357\273\277\"ID\",\"Text\"\r\n\"x\",\"a, b\"\r\n\"y\",\"\"\r\n\"x\",\"NA\"",
        "id,text\rx,\"a, b\"\ry,\rx,NA\r",
        "id,text\r\r\nx,\"a, b\"\r\r\ny,\r\r\nx,NA\r\r\n",
        "id;text\nx;a, b\ny;\nx;NA\n",
        "sep=;\nid;text\nx;a, b\ny;\nx;NA\n",
        "text\tid\na, b\tx\n\ty\nNA\tx\n",
        "id|text\nx|a, b\ny|\nx|NA\n",
        "id, text\nx, \"a, b\"\ny, \nx, NA\n",
        "Text\nid,text\nx,\"a, b\"\ny,\nx,NA\n",
        "Reviews,\n,\nid,text\nx,\"a, b\"\ny,\nx,NA\n",
        "Exported on,Monday\n\nid,text\nx,\"a, b\"\ny,\nx,NA\n",
        "# made by a script, version 2\nid,text\nx,\"a, b\"\n\ny,\nx,NA\n \n\n",
        ",text,id,\n0,\"a, b\",x\n1,,y,\n2,NA,x,,\n",
    };
    for (int i = 0; i < LS_COUNT(forms); i++) {
        assert_reads("in.csv", forms[i], OPTIONS(.column = "text", .id_column = "id"), "[x=a, b][y=][x=NA]");
        assert_reads("in.tsv", forms[i], NULL, "[1=a, b][2=][3=NA]");
    }
}

static void fields_keep_their_text(void **state) {
    (void)state;
    assert_reads("in.csv", "n,text\n1,\"a\r\n\nb\"\n2, c \n3,\"\"\"d\"\"\"\n4,a 5\" nail\n,\n", NULL,
                 "[1=a\r\n\nb][2= c ][3=\"d\"][4=a 5\" nail][5=]");
    assert_reads("in.tsv", "n\ttext\n1\t\"Fine,\" she said\n2\t\"a\tb\"\n", NULL, "[1=\"Fine,\" she said][2=a\tb]");
    assert_reads("in.csv", "text\na, b\n\n\"\"\n\"c\nd\"\ntext\n", NULL, "[1=a, b][2=][3=][4=c\nd][5=text]");
    assert_reads("in.csv", "id,text\n", NULL, "");
}

static void an_open_quote_joins_lines_of_tabs_only_where_it_must(void **state) {
    (void)state;
    const char *ambiguous = "n\ttext\n1\t\"a\n2\tb\"\n";
    assert_reads("in.tsv", "n\ttext\n1\t\"a\n2\tb\n3\t\"c\n4\t\"d", NULL, "[1=\"a][2=b][3=\"c][4=\"d]");
    assert_reads("in.tsv", "text\tn\n\"a\t1\nb\"\t2\n", OPTIONS(.format = "tsv"), "[1=\"a][2=b\"]");
    assert_reads("in.tsv", "n\ttext\n1\t\"a\n\nb\"\n2\t\"c\n\td\"\n", NULL, "[1=a\n\nb][2=c\n\td]");
    assert_reads("in.tsv", "n\ttext\n0\t5\" nail\n1\t\"a\n2\tb\"\n", NULL, "[1=5\" nail][2=\"a][3=b\"]");
    assert_reads("in.tsv", "n\ttext\n1\t\"a\n2\tb\"\n3\t5\" nail\n", NULL, "[1=\"a][2=b\"][3=5\" nail]");
    assert_reads("in.tsv", "n\ttext\n1\t\"a\n2\tb\"\n3\t\"c\nd\"\n", NULL, "[1=a\n2\tb][2=c\nd]");
    assert_rejects("in.tsv", span_of(ambiguous), NULL, "in.tsv:2: record 1: a quote opens here");
    assert_reads("in.tsv", ambiguous, OPTIONS(.format = "tsv"), "[1=\"a][2=b\"]");
    assert_reads("in.tsv", "n\ttext\n1\t\"a\"\n2\t\"b\"\"\n3\t\"\n", OPTIONS(.format = "plain-tsv"),
                 "[1=\"a\"][2=\"b\"\"][3=\"]");
    assert_reads("in.tsv", "\"A title\nn\ttext\n1\ta\n", OPTIONS(.format = "plain-tsv"), "[1=a]");
    assert_reads("in.tsv", ambiguous, OPTIONS(.format = "csv"), "[1=a\n2\tb]");
    assert_rejects("in.tsv", BYTES("n\ttext\n1\t\"a\nb\"\n2\t\"cut sho"), NULL,
                   "in.tsv:4: record 2: a quote is opened");
}

static void columns_are_found_by_name(void **state) {
    (void)state;
    assert_reads("in.csv", "n,RÉSUMÉ \n1,a\n", OPTIONS(.column = "résumé"), "[1=a]");
    assert_reads("in.csv", "Text,text\na,b\n", OPTIONS(.column = "Text"), "[1=a]");
    assert_reads("in.csv", "text,Sequence\na,MK\n", OPTIONS(.residues = true), "[1=MK]");
    assert_rejects("in.csv", BYTES("text,text\na,b\n"), NULL, "in.csv:1: 2 columns are named 'text'");
    assert_rejects("in.csv", BYTES("Title\nlabel;sentence\n1;a\n"), NULL,
                   "in.csv:2: there is no column 'text'; choose one of 'label', 'sentence' with --column");
    assert_rejects("in.csv", BYTES("n,text\n"), OPTIONS(.id_column = "key"), "with --id-column");
    assert_rejects("in.csv", BYTES("first\nsecond\n"), NULL, "if the file has no header");
    assert_rejects("in.csv", BYTES(""), NULL, "no header row");
}

static void a_data_row_is_not_taken_for_the_header(void **state) {
    (void)state;
    assert_reads("in.csv", "text\nsound\nimage,text\n", NULL, "[1=sound][2=image,text]");
    assert_rejects("in.csv", BYTES("n,kind\n1,image\n2,text\n3,sound\n"), NULL, "one of 'n', 'kind'");
    assert_rejects("in.csv", BYTES("n,kind,note\n1,image,\n2,text,long\n3,sound,\n"), NULL, "one of 'n', 'kind'");
}

static void broken_rows_are_refused(void **state) {
    (void)state;
    assert_rejects("in.csv", BYTES("n,text\n1,a\n2,\"b\n3,c\n"), NULL, "in.csv:3: record 2: a quote is opened");
    assert_rejects("in.csv", BYTES("n,text\n1,\"a\n2,\"b\"\n"), NULL,
                   "in.csv:2: record 1: text follows a closing quote on line 3");
    assert_rejects("in.csv", BYTES("n,text\n1,a, b\n"), NULL, "in.csv:2: record 1: the row has 3 fields");
    assert_rejects("in.csv", BYTES("text,n\na\nb,1\n"), NULL, "in.csv:2: record 1: the row has 1 field but");
    assert_locates("in.csv", "id,note,text\nx,\"a\nb\",\"c\r\nd\"\n", OPTIONS(.id_column = "id"), 1, 3,
                   "in.csv:4: record 1 ('x'): fault");
}

static void json_lines_give_text_and_ids(void **state) {
    (void)state;
    assert_reads("in.jsonl", "{\"text\": \"a\\nb\"}\r\n\n\"bare\"\n{\"TEXT\": \"\\ud83d\\ude00\"}\n{\"text\": \"\"}",
                 NULL, "[1=a\nb][2=bare][3=😀][4=]");
    assert_reads("in.ndjson",
                 "{\"k\": \"x\", \"body\": \"a\"}\n{\"k\": 7, \"body\": \"b\"}\n{\"k\": 0.1, \"body\": \"c\"}\n"
                 "{\"k\": 18446744073709551615, \"body\": \"\\\" NaN\", \"scores\": [NaN, -Infinity]}\n",
                 OPTIONS(.column = "body", .id_column = "k"), "[x=a][7=b][0.1=c][18446744073709551615=\" NaN]");
}

static void broken_json_lines_are_refused(void **state) {
    (void)state;
    assert_rejects("in.jsonl", BYTES("\"a\"\n\n{\"text\": \"b"), NULL, "in.jsonl:3: record 2: invalid JSON");
    assert_rejects("in.jsonl", BYTES("{\"text\": null}"), NULL, "the field 'text' is null");
    assert_rejects("in.jsonl", BYTES("{\"text\": NaN}"), NULL, "the field 'text' is null");
    assert_rejects("in.jsonl", BYTES("{\"a\": 1, \"b\": 2}"), NULL, "no field 'text'; choose one of 'a', 'b'");
    assert_rejects("in.jsonl", BYTES("{\"text\": \"a\", \"text\": \"b\"}"), NULL, "duplicate");
    assert_rejects("in.jsonl", BYTES("{\"text\": \"\\ud83d\"}"), NULL, "invalid Unicode");
    assert_rejects("in.jsonl", BYTES("{\"text\": \"caf\xe9\"}"), NULL, "not valid UTF-8");
    assert_rejects("in.jsonl", BYTES("{\"text\": \"\", \"k\": []}"), OPTIONS(.id_column = "k"), "'k' is an array");
    assert_rejects("in.json", BYTES("[\n{\"text\": \"a\"}\n]"), NULL, "a JSON array");
    assert_rejects("in.json", BYTES("{\n\"text\": \"a\"\n}"), NULL, "on one line");
}

/* Run under the sanitizers, this shows that no mixture of special bytes gets further than an error. */
static void random_punctuation_is_read_or_refused(void **state) {
    (void)state;
    const char *names[] = {"in.csv", "in.tsv", "in.fa", "in.jsonl", "in"};
    const char *starts[] = {"n,text\n", "text\tn\n", ">", "{\"text\":", ""};
    const char *pieces[] = {"\"", ",", "\t", ";", "\n", "\r", " ", ">", "}", "\\", "text", "NaN", "é", "\xc3"};
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        ls_text content = {0}, listing = {0};
        ls_text_printf(&content, "%s", starts[ls_random_below(&seed, LS_COUNT(starts))]);
        for (int left = ls_random_below(&seed, 20); left > 0; left--)
            ls_text_printf(&content, "%s", pieces[ls_random_below(&seed, LS_COUNT(pieces))]);
        scratch_path path = save(names[round % LS_COUNT(names)], span_of(content.data));
        assert_in_range(list_records(path.text, NULL, &listing, NULL), LOOMSTEP_OK, LOOMSTEP_BAD_INPUT);
        unlink(path.text);
        free(content.data);
        free(listing.data);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(fasta_layout_does_not_matter),
        scratch_test(fasta_faults_have_a_line),
        scratch_test(table_layout_does_not_matter),
        scratch_test(fields_keep_their_text),
        scratch_test(columns_are_found_by_name),
        scratch_test(a_data_row_is_not_taken_for_the_header),
        scratch_test(broken_rows_are_refused),
        scratch_test(json_lines_give_text_and_ids),
        scratch_test(broken_json_lines_are_refused),
        scratch_test(random_punctuation_is_read_or_refused),
        scratch_test(an_open_quote_joins_lines_of_tabs_only_where_it_must),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
