#include "render/comparison_tables.h"

#include "render/profile.h"

#include <math.h>
#include <stdio.h>

static struct cell cell_of_value(const struct change_format *format, enum cell_kind kind,
                                 double value)
{
    if (!isfinite(value))
        return cell_null();
    if (kind == CELL_SHARE)
        return cell_share(value);
    /* Times are whole nanoseconds, unless dividing by the work done would round them away. */
    bool is_whole = fabs(value) < 9e18 && (!format->comparison->per_work || !format->for_json);
    if (kind == CELL_REAL || !is_whole)
        return cell_real(value);
    return CELL_OF(kind, integer, llround(value));
}

static const char *change_verdict(const struct change *change)
{
    if (isnan(change->before) || isnan(change->after))
        return "one side only";
    if (isnan(change->margin))
        return "needs repeats";
    if (!change->significant)
        return "within noise";
    if (change->before == 0 || change->after == 0)
        return change->after == 0 ? "gone" : "new";
    return change->after > change->before ? "grew" : "shrank";
}

static struct number_text format_relative(const struct change *change)
{
    struct number_text text = {""};
    if (change->before != 0)
        snprintf(text.text, sizeof text.text, "%+.1f%%",
                 fmin(100 * change_difference(change) / fabs(change->before), 1e12));
    return text;
}

static struct error *table_of_stack(const struct change_format *format, node_id leaf,
                                    struct table *parent, struct cell *cell)
{
    static const struct column columns[] = {{"name"}};
    const struct call_tree *tree = &format->comparison->tree;
    SCOPED(vector_deinit) VECTOR(string_id) names = {0};
    for (; leaf; leaf = tree->nodes.items[leaf].parent)
        TRY(vector_push(&names, call_tree_node_label(tree, leaf).name));
    *cell = cell_list(table_add_child(parent, TABLE_WITH(columns)));
    TRY_ALLOC(cell->table);
    while (names.count)
        TRY(table_add_row(cell->table,
                          cell_slice(model_string(format->model, names.items[--names.count]))));
    return NULL;
}

static struct error *add_json_change(const struct change_format *format, struct table *table,
                                     enum cell_kind kind, const struct change *change)
{
    struct cell stack = cell_null();
    if (change->significant && change->example)
        TRY(table_of_stack(format, change->example, table, &stack));
    return table_add_row(
        table, change->name ? cell_slice(model_string(format->model, change->name)) : cell_null(),
        cell_of_value(format, kind, change->before), cell_of_value(format, kind, change->after),
        cell_boolean(change->significant), cell_of_value(format, kind, change->margin),
        cell_of_value(format, kind, change->runnable), cell_of_value(format, kind, change->blocked),
        stack);
}

struct error *table_of_changes(const struct change_format *format, const struct change *changes,
                               size_t count, struct table *parent, struct table **table)
{
    static const struct column json[] = {
        {"name"},   {"before"},          {"after"},          {"significant"},
        {"margin"}, {"runnable_change"}, {"blocked_change"}, {"stack"},
    };
    static const struct column text[] = {
        {NULL, "Before"}, {NULL, "After"},   {NULL, "Change"},
        {NULL, "Noise"},  {NULL, "Verdict"}, {NULL, "Function"},
    };
    TRY_ALLOC(*table =
                  table_add_child(parent, format->for_json ? TABLE_WITH(json) : TABLE_WITH(text)));
    enum cell_kind kind =
        unit_is_time(format->model, format->comparison->tree.unit) ? CELL_NANOSECONDS : CELL_REAL;
    for (size_t i = 0; i < count && (!format->top || i < format->top); i++) {
        const struct change *change = &changes[i];
        if (format->for_json)
            TRY(add_json_change(format, *table, kind, change));
        else
            TRY(table_add_row(*table, cell_of_value(format, kind, change->before),
                              cell_of_value(format, kind, change->after),
                              cell_of_value(format, kind, change_difference(change)),
                              cell_of_value(format, kind, change->margin),
                              cell_text(change_verdict(change)),
                              cell_slice(model_string(format->model, change->name))));
    }
    return NULL;
}

struct error *table_of_measures(const struct change_format *format, const measure_list *measures,
                                struct table *parent, struct table **table)
{
    static const struct column columns[] = {
        {"call", "Call"}, {"name", "Measure"}, {"before", "Before"}, {"after", "After"},
        {NULL, "Change"}, {"margin", "Noise"}, {NULL, "Verdict"},    {"significant"},
    };
    size_t skipped = measures == &format->comparison->calls ? 0 : 1;
    TRY_ALLOC(*table = table_add_child(
                  parent, (struct table){columns + skipped, COUNT_OF(columns) - skipped}));
    for (size_t i = 0; i < measures->count && (!format->top || i < format->top); i++) {
        const struct change *change = &measures->items[i].change;
        enum cell_kind kind = measures->items[i].kind;
        struct number_text relative = format_relative(change);
        const struct cell cells[] = {
            cell_slice(model_string(format->model, measures->items[i].subject)),
            cell_slice(model_string(format->model, change->name)),
            cell_of_value(format, kind, change->before),
            cell_of_value(format, kind, change->after),
            cell_text(isnan(change->before) || isnan(change->after) ? "" : relative.text),
            cell_of_value(format, kind, change->margin),
            cell_text(change_verdict(change)),
            cell_boolean(change->significant),
        };
        TRY(table_add_cells(*table, cells + skipped));
    }
    return NULL;
}
