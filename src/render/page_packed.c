/* The bulky parts of a page. Each is a JSON header and a few columns of varints, deflated and
 * written in base64; assets/page_data.js reads them back. Like numbers are kept together, because
 * that is what lets deflate bring a million samples down to about a byte each. */
#include "render/escape.h"
#include "render/page.h"
#include "render/palette.h"

#include <inttypes.h>
#include <math.h>
#include <resolv.h>
#include <zlib.h>

enum pack_column {
    PACK_HEADER,
    PACK_NODE_CLIMB, /* how many levels a node lies above a child of the node before it */
    PACK_NODE_LABEL,
    PACK_NODE_COLOUR,
    PACK_PART_LEAF,
    PACK_PART_THREAD,
    PACK_PART_PHASE,
    PACK_PART_WEIGHT,
    PACK_PART_SAMPLES,
    PACK_PART_IDLE,
    PACK_SERIES_LENGTH,
    PACK_CELL_STEP, /* from the series' previous column */
    PACK_CELL_VALUE,
    PACK_END
};

struct pack {
    struct writer columns[PACK_END];
    timeline_cell_list cells;
    size_t next_cell;
};

static struct pack pack_empty(void)
{
    struct pack pack = {0};
    for (size_t i = 0; i < PACK_END; i++)
        pack.columns[i] = writer_to_memory();
    return pack;
}

static void pack_deinit(struct pack *pack)
{
    for (size_t i = 0; i < PACK_END; i++)
        writer_deinit(&pack->columns[i]);
    vector_deinit(&pack->cells);
}

static void pack_add(struct pack *pack, enum pack_column column, uint64_t value)
{
    writer_varint(&pack->columns[column], value);
}

/* Closes the open object with the member "packed". */
static struct error *pack_write(struct pack *pack, struct writer *out)
{
    SCOPED(writer_deinit) struct writer joined = writer_to_memory();
    for (size_t i = 0; i < PACK_END; i++) {
        TRY(writer_status(&pack->columns[i]));
        writer_varint(&joined, pack->columns[i].size);
        writer_slice(&joined, writer_contents(&pack->columns[i]));
    }
    TRY(writer_status(&joined));
    uLongf size = compressBound(joined.size);
    OWNED(free) Bytef *deflated = malloc(size);
    TRY_ALLOC(deflated && compress(deflated, &size, (Bytef *)joined.data, joined.size) == Z_OK);
    writer_text(out, "\"packed\":\"");
    size_t room = size / 3 * 4 + 5;
    char *text = writer_reserve(out, room);
    if (text)
        out->size += (size_t)b64_ntop(deflated, size, text, room);
    writer_text(out, "\"}");
    return writer_status(out);
}

static uint64_t common_divisor(uint64_t first, uint64_t second)
{
    return second ? common_divisor(second, first % second) : first;
}

/* The page knows each series' exact sum, and needs only its shape: this is the unit to give that
 * in. It is exact for a fixed period, and otherwise 1/64 of the mean cell. */
static uint64_t shape_unit(const struct timeline_cell *cells, size_t count)
{
    uint64_t divisor = 0, sum = 0;
    for (size_t i = 0; i < count; i++) {
        divisor = common_divisor(cells[i].value, divisor);
        sum += cells[i].value;
    }
    uint64_t mean = sum / MAX(count, 1);
    return MAX(divisor >= mean / 1024 ? divisor : mean / 64, 1);
}

/* Series come in rising order. */
static void pack_series(struct pack *pack, uint32_t series, bool only_shape)
{
    while (pack->next_cell < pack->cells.count &&
           pack->cells.items[pack->next_cell].series < series)
        pack->next_cell++;
    size_t start = pack->next_cell;
    while (pack->next_cell < pack->cells.count &&
           pack->cells.items[pack->next_cell].series == series)
        pack->next_cell++;
    size_t count = pack->next_cell - start;
    pack_add(pack, PACK_SERIES_LENGTH, count);
    if (!count)
        return;
    const struct timeline_cell *cells = &pack->cells.items[start];
    uint64_t unit = only_shape ? shape_unit(cells, count) : 1;
    for (size_t i = 0; i < count; i++) {
        pack_add(pack, PACK_CELL_STEP, cells[i].column - (i ? cells[i - 1].column : 0));
        pack_add(pack, PACK_CELL_VALUE, (cells[i].value + unit / 2) / unit);
    }
}

/* Leaves the header's object open. `places` gets each node's place in the tree's order. */
static void pack_tree(struct pack *pack, const struct call_tree *tree, const struct model *model,
                      uint32_t *places)
{
    struct writer *header = &pack->columns[PACK_HEADER];
    writer_text(header, "{\"labels\":[");
    for (label_id id = 0; id < interner_end(&tree->labels); id++) {
        struct label label = call_tree_label(tree, id);
        struct slice name = id ? model_string(model, label.name) : SLICE("all");
        writer_text(header, id ? ",[" : "[");
        escape_json(header, name);
        writer_char(header, ',');
        escape_json(header, model_string(model, label.module));
        writer_format(header, ",%u]", palette_for_frame(label.kind, name));
    }
    writer_char(header, ']');
    for (uint32_t place = 0, next_depth = 0; place < tree->order.count; place++) {
        const struct call_node *node = &tree->nodes.items[tree->order.items[place]];
        places[tree->order.items[place]] = place;
        pack_add(pack, PACK_NODE_CLIMB, next_depth - node->depth);
        pack_add(pack, PACK_NODE_LABEL, node->label);
        next_depth = node->depth + 1;
    }
}

static struct error *page_close_profile(struct page *page, struct writer *out,
                                        const struct call_tree *tree, int64_t column_ns,
                                        struct pack *pack)
{
    writer_char(&pack->columns[PACK_HEADER], '}');
    writer_text(out, "\"event\":");
    escape_json(out, model_string(page->model, tree->event));
    writer_text(out, ",\"unit\":");
    escape_json(out, model_string(page->model, tree->unit));
    writer_format(out, ",\"columnWidth\":%" PRId64 ",", column_ns);
    return pack_write(pack, out);
}

/* Packs each part's thread or phase as an index into a list of [name, id] in the header. */
static struct error *pack_choices(struct pack *pack, enum pack_column column,
                                  const struct divided_profile *profile, const struct model *model)
{
    SCOPED(map_deinit) MAP(uint32_t) numbers = {0};
    struct writer *header = &pack->columns[PACK_HEADER];
    bool threads = column == PACK_PART_THREAD;
    writer_text(header, threads ? ",\"threads\":[" : ",\"phases\":[");
    VECTOR_EACH(part, &profile->parts) {
        string_id name = threads ? part->comm : part->phase;
        uint32_t id = threads ? part->tid : 0;
        uint32_t *number = map_insert(&numbers, map_pair_key(name, id));
        TRY_ALLOC(number);
        if (!*number) {
            *number = (uint32_t)map_count(&numbers);
            writer_text(header, *number > 1 ? ",[" : "[");
            escape_json(header, model_string(model, name));
            writer_format(header, ",%u]", id);
        }
        pack_add(pack, column, *number - 1);
    }
    writer_char(header, ']');
    return NULL;
}

static struct error *write_profile(struct page *page, struct writer *out,
                                   const struct divided_profile *profile)
{
    SCOPED(pack_deinit) struct pack pack = pack_empty();
    OWNED(free) uint32_t *places = calloc(profile->tree.nodes.count, sizeof *places);
    TRY_ALLOC(places);
    TRY(timeline_list_cells(profile->timeline, &pack.cells));
    pack_tree(&pack, &profile->tree, page->model, places);
    TRY(pack_choices(&pack, PACK_PART_THREAD, profile, page->model));
    TRY(pack_choices(&pack, PACK_PART_PHASE, profile, page->model));
    VECTOR_EACH(part, &profile->parts) {
        pack_add(&pack, PACK_PART_LEAF, places[part->leaf]);
        pack_add(&pack, PACK_PART_WEIGHT, part->weight);
        pack_add(&pack, PACK_PART_SAMPLES, part->samples);
        pack_add(&pack, PACK_PART_IDLE, part->idle);
        pack_series(&pack, part->series, true);
    }
    return page_close_profile(page, out, &profile->tree, profile->timeline->column_ns, &pack);
}

struct error *page_add_profile(struct page *page, const struct divided_profile *profile)
{
    return write_profile(page, page_open_item(&page->profiles), profile);
}

struct error *page_add_thread_states(struct page *page, const struct divided_profile *states)
{
    return write_profile(page, page_open_block(page, VIEW_SCHEDULER, "states"), states);
}

/* A comparison's parts are the stacks of "before" as phase 0, and those of "after" as phase 1. */
static void pack_side(struct pack *pack, uint32_t place, unsigned side, double weight)
{
    if (weight < 0.5)
        return;
    pack_add(pack, PACK_PART_LEAF, place);
    pack_add(pack, PACK_PART_THREAD, 0);
    pack_add(pack, PACK_PART_PHASE, side);
    pack_add(pack, PACK_PART_WEIGHT, (uint64_t)llround(weight));
    pack_add(pack, PACK_PART_SAMPLES, 0);
    pack_add(pack, PACK_SERIES_LENGTH, 0);
}

struct error *page_add_comparison(struct page *page, const struct call_tree *tree,
                                  const struct node_change *changes)
{
    SCOPED(pack_deinit) struct pack pack = pack_empty();
    OWNED(free) uint32_t *places = calloc(tree->nodes.count, sizeof *places);
    TRY_ALLOC(places);
    pack_tree(&pack, tree, page->model, places);
    /* Means, and weights for each unit of work, have fractions; the pack holds whole numbers. */
    double scale = 0x1p40 / fmax(fmax(changes[0].before, changes[0].after), 1e-30);
    writer_format(&pack.columns[PACK_HEADER],
                  ",\"threads\":[[\"\",0]],\"phases\":[[\"\",0],[\"\",0]],\"scale\":%.17g", scale);
    for (uint32_t place = 0; place < tree->order.count; place++) {
        const struct node_change *change = &changes[tree->order.items[place]];
        pack_add(&pack, PACK_NODE_COLOUR, node_change_colour(change));
        pack_side(&pack, place, 0, change->self_before * scale);
        pack_side(&pack, place, 1, change->self_after * scale);
    }
    return page_close_profile(page, page_open_item(&page->profiles), tree, 0, &pack);
}

struct error *page_add_latencies(struct page *page, const struct latencies *latencies)
{
    if (!latencies->series.entries.count)
        return NULL;
    SCOPED(pack_deinit) struct pack pack = pack_empty();
    TRY(timeline_list_cells(&latencies->timeline, &pack.cells));
    struct writer *header = &pack.columns[PACK_HEADER];
    for (uint32_t id = 1; id < interner_end(&latencies->series); id++) {
        const struct latency_series *series =
            (const void *)interner_get(&latencies->series, id).data;
        writer_text(header, id > 1 ? ",[" : "[[");
        escape_json(header, model_string(page->model, series->name));
        writer_format(header, ",%u]", series->bin);
        pack_series(&pack, id, false);
    }
    writer_char(header, ']');
    struct writer *out = page_open_block(page, VIEW_CALLS, "latencies");
    writer_format(out, "\"binsPerDoubling\":%d,\"columnWidth\":%" PRId64 ",",
                  LATENCY_BINS_PER_DOUBLING, latencies->timeline.column_ns);
    return pack_write(&pack, out);
}
