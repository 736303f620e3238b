#include "unit.h"

#include "base/clock.h"
#include "base/cursor.h"
#include "base/intern.h"
#include "base/map.h"
#include "base/utf8.h"
#include "render/escape.h"
#include "render/units.h"

static void map_agrees_with_an_array(void **state)
{
    enum { KEYS = 500 };
    uint64_t expected[KEYS] = {0}, random = 1;
    SCOPED(map_deinit) MAP(uint64_t) map = {0};
    for (uint64_t step = 1; step < 50000; step++) {
        random = hash_u64(random + step);
        uint64_t key = random % KEYS, *value = map_find(&map, key);
        assert_int_equal(value ? *value : 0, expected[key]);
        expected[key] = random >> 63 ? step : 0;
        if (expected[key])
            *map_insert(&map, key) = step;
        else
            map_remove(&map, key);
    }
    size_t visited = 0;
    MAP_EACH(value, &map) {
        assert_int_equal(*value, expected[map_key_of(value)]);
        visited++;
    }
    assert_int_equal(visited, map_count(&map));
}

static void interner_gives_dense_stable_ids(void **state)
{
    SCOPED(interner_deinit) struct interner interner = {0};
    for (int round = 0; round < 2; round++) {
        for (uint32_t number = 1, id = 0; number < 5000; number++) {
            assert_ok(interner_add(&interner, &number, sizeof number, &id));
            assert_int_equal(id, number);
        }
    }
    assert_int_equal(interner_find(&interner, "absent", 6), 0);
}

static void durations_are_exact(void **state)
{
    int64_t duration_ns = 0;
    assert_ok(duration_parse("1.000000001", &duration_ns));
    assert_int_equal(duration_ns, 1000000001);
    assert_ok(duration_parse(".5m", &duration_ns));
    assert_int_equal(duration_ns, 30 * NS_PER_SECOND);
    const char *const wrong[] = {"", "s", "-1", "1x", "1.2.3", "99999999999999999999", "1,5"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_fails(duration_parse(wrong[i], &duration_ns), "not a duration");
}

static void cursor_stays_failed(void **state)
{
    struct cursor cursor = cursor_over("\x81\x01xyz", 5);
    assert_int_equal(cursor_varint(&cursor), 129);
    assert_int_equal(cursor_u32(&cursor), 0);
    assert_int_equal(cursor_u8(&cursor), 0);
    assert_true(cursor.failed);
    assert_int_equal(cursor_offset(&cursor), 2);
}

static void assert_escaped(void (*escape)(struct writer *, struct slice), struct slice text,
                           const char *expected)
{
    SCOPED(writer_deinit) struct writer out = writer_to_memory();
    escape(&out, text);
    assert_slice(writer_contents(&out), expected);
}

static void names_stay_text(void **state)
{
    assert_escaped(escape_terminal, SLICE("größe\033[2J\0\xff\xc2\x9b"),
                   "größe\\x1b[2J\\x00\\xff\\xc2\\x9b");
    assert_escaped(escape_xml, SLICE("a<b>&\"\x01😀"), "a&#60;b&#62;&#38;&#34;\uFFFD😀");
    assert_escaped(escape_json, SLICE("</script>\"\n\xed\xa0"),
                   "\"\\u003c/script\\u003e\\\"\\u000a\uFFFD\uFFFD\"");
    assert_escaped(escape_csv, SLICE("=SUM(1,\"2\")"), "\"'=SUM(1,\"\"2\"\")\"");
    assert_slice(utf8_prefix(SLICE("größe"), 3), "grö");
}

static void numbers_round_into_the_next_unit(void **state)
{
    assert_string_equal(format_duration(999).text, "999 ns");
    assert_string_equal(format_duration(999999).text, "1.00 ms");
    assert_string_equal(format_bytes(4096).text, "4.00 KiB");
    assert_string_equal(format_count(-123456).text, "-123,456");
}

UNIT_MAIN(cmocka_unit_test(map_agrees_with_an_array),
          cmocka_unit_test(interner_gives_dense_stable_ids), cmocka_unit_test(durations_are_exact),
          cmocka_unit_test(cursor_stays_failed), cmocka_unit_test(names_stay_text),
          cmocka_unit_test(numbers_round_into_the_next_unit))
