#include "symbols/jit_map.h"

#include "base/bounds.h"
#include "base/hash.h"

static bool take_hex(struct slice *line, uint64_t *value)
{
    struct slice word = slice_take_word(line);
    slice_skip(&word, SLICE("0x"));
    return slice_to_number(word, 16, value);
}

/* The table is sorted, and a lower rank is a later line. */
static void drop_replaced(struct symbol_table *table)
{
    struct symbol *symbols = table->symbols.items;
    size_t kept = 0;
    for (size_t i = 0; i < table->symbols.count; i++) {
        while (kept && symbols[kept - 1].end > symbols[i].start &&
               symbols[kept - 1].rank > symbols[i].rank)
            kept--;
        if (!kept || symbols[kept - 1].end <= symbols[i].start)
            symbols[kept++] = symbols[i];
    }
    table->symbols.count = kept;
}

struct error *jit_map_parse(struct jit_map *map, struct slice text)
{
    while (text.size) {
        struct slice line = slice_take_until(&text, '\n');
        uint64_t start = 0, size = 0;
        if (take_hex(&line, &start) && take_hex(&line, &size) && start + size > start &&
            slice_trim(line).size)
            TRY(symbol_table_add(&map->table,
                                 (struct symbol){start, start + size, .rank = ~map->lines++},
                                 slice_trim(line)));
    }
    symbol_table_sort(&map->table);
    drop_replaced(&map->table);
    return NULL;
}

/* Anyone can create a file in /tmp, and one may be left from an earlier process with this pid. */
static bool belongs_to_process(const struct stat *status, const struct module *module)
{
    bool right_owner = status->st_uid == module->jit.owner || status->st_uid == geteuid() ||
                       !module->jit.owner_known;
    return right_owner && status->st_nlink == 1 && status->st_mtime + 1 >= module->jit.started;
}

static uint64_t hash_bytes_before(int fd, uint64_t offset)
{
    char tail[256];
    size_t size = MIN(offset, sizeof tail);
    ssize_t got = pread(fd, tail, size, (off_t)(offset - size));
    return hash_bytes(tail, (size_t)MAX(got, 0));
}

static void mark_as_read(struct jit_map *map, int fd, uint64_t bytes)
{
    map->read_bytes += bytes;
    map->tail_hash = hash_bytes_before(fd, map->read_bytes);
}

struct error *jit_map_refresh(struct jit_map *map, const struct module *module, bool *changed)
{
    struct stat status;
    OWNED(close)
    int fd = open_regular((struct open_rules){module->root_fd, .no_final_link = true}, &status,
                          "/tmp/perf-%u.map", module->jit.pid);
    if (fd < 0 || !belongs_to_process(&status, module))
        return NULL;
    /* Java writes the whole file anew each time that it is asked to. */
    if (map->read_bytes && hash_bytes_before(fd, map->read_bytes) != map->tail_hash) {
        symbol_table_deinit(&map->table);
        *map = (struct jit_map){0};
        *changed = true;
    }
    uint64_t size = MIN((uint64_t)status.st_size, LIMIT_JIT_MAP_BYTES);
    if (size <= map->read_bytes)
        return NULL;
    OWNED(free) char *text = malloc(size - map->read_bytes);
    TRY_ALLOC(text);
    ssize_t got = pread(fd, text, size - map->read_bytes, (off_t)map->read_bytes);
    /* The last line may be half written. */
    const char *last_newline = got > 0 ? memrchr(text, '\n', (size_t)got) : NULL;
    if (!last_newline) {
        mark_as_read(map, fd, got > LIMIT_LINE_BYTES ? (uint64_t)got : 0);
        return NULL;
    }
    struct slice lines = {text, (size_t)(last_newline + 1 - text)};
    mark_as_read(map, fd, lines.size);
    *changed = true;
    return jit_map_parse(map, lines);
}
