#include "render/findings.h"

#include "model/functions.h"
#include "render/profile.h"

/* Less than this part of the weight is no finding. */
static const double SMALLEST_SHARE = 0.05;

static uint64_t running_weight(struct amount amount)
{
    return amount.weight - amount.runnable - amount.blocked;
}

static struct finding finding_in_flame(const struct page *page, string_id name)
{
    return (struct finding){model_string(page->model, name).data, VIEW_FLAME, true};
}

static double percent_of(uint64_t part, uint64_t whole)
{
    return 100 * (double)part / (double)MAX(whole, 1);
}

static const char *running_noun(const struct page *page, const struct call_tree *tree)
{
    return unit_is_time(page->model, tree->unit) ? "CPU time"
                                                 : model_string(page->model, tree->event).data;
}

static struct error *add_busiest_function(struct page *page, const struct call_tree *tree)
{
    SCOPED(vector_deinit) function_list functions = {0};
    TRY(functions_of_tree(tree, page->model, &functions));
    struct function busiest = {0};
    VECTOR_EACH(function, &functions)
        if (running_weight(function->self) > running_weight(busiest.self))
            busiest = *function;
    uint64_t weight = running_weight(busiest.self);
    if (weight)
        page_add_finding(page, finding_in_flame(page, busiest.label.name),
                         "is the busiest function: %.1f%% of the %s is its own (%s).",
                         percent_of(weight, running_weight(call_tree_total(tree))),
                         running_noun(page, tree),
                         format_weight(page->model, tree->unit, (int64_t)weight).text);
    return NULL;
}

/* Follows the heaviest calls down to the last named function that still holds much of the weight,
 * within the module where the weight first divides. */
static void add_heaviest_branch(struct page *page, const struct call_tree *tree)
{
    enum { LEAST_PERCENT = 25, UNDIVIDED_PERCENT = 90 };
    uint64_t running = running_weight(call_tree_total(tree));
    const struct call_node *nodes = tree->nodes.items;
    node_id path = 0, found = 0;
    for (uint32_t place = 0;;) {
        uint32_t heaviest = 0, end = place + nodes[path].size;
        for (place++; place < end; place += nodes[tree->order.items[place]].size)
            if (!heaviest || running_weight(nodes[tree->order.items[place]].total) >
                                 running_weight(nodes[tree->order.items[heaviest]].total))
                heaviest = place;
        path = tree->order.items[place = heaviest];
        double percent = percent_of(running_weight(nodes[path].total), running);
        if (!heaviest || percent < LEAST_PERCENT)
            break;
        struct label label = call_tree_node_label(tree, path);
        if (percent < UNDIVIDED_PERCENT && label_is_code(label) && label.kind != LABEL_KERNEL &&
            nodes[path].size > 1 && model_string(page->model, label.name).data[0] != '[' &&
            (!found || label.module == call_tree_node_label(tree, found).module))
            found = path;
    }
    if (found)
        page_add_finding(
            page, finding_in_flame(page, call_tree_node_label(tree, found).name),
            "is on the heaviest path, and takes %.1f%% of the %s there with what it calls.",
            percent_of(running_weight(nodes[found].total), running), running_noun(page, tree));
}

/* What one function of the program's own had the kernel do. */
struct kernel_use {
    string_id name, thread;
    uint64_t weight, samples;
};

static string_id thread_of(const struct call_tree *tree, node_id node)
{
    while (node && call_tree_node_label(tree, node).kind != LABEL_TASK)
        node = tree->nodes.items[node].parent;
    return call_tree_node_label(tree, node).name;
}

/* Among the stacks that end in a frame of this kind, finds the function with the most weight. Waits
 * that seldom end count for less: they belong to threads with nothing to do. */
static struct error *find_heaviest_use(const struct call_tree *tree, enum label_kind kind,
                                       struct kernel_use *heaviest, uint64_t *total)
{
    enum { WAITS_OF_A_BUSY_THREAD = 200 };
    SCOPED(map_deinit) MAP(struct kernel_use) uses = {0};
    for (node_id id = 1; id < tree->nodes.count; id++) {
        struct amount self = tree->nodes.items[id].self;
        if (!self.weight || call_tree_node_label(tree, id).kind != kind)
            continue;
        string_id name = call_tree_node_label(tree, call_tree_program_frame(tree, id)).name;
        string_id thread = kind == LABEL_BLOCKED ? thread_of(tree, id) : 0;
        struct kernel_use *use = map_insert(&uses, map_pair_key(name, thread));
        TRY_ALLOC(use);
        *use = (struct kernel_use){name, thread, use->weight + self.weight,
                                   use->samples + self.samples};
        *total += self.weight;
    }
    double best = 0;
    MAP_EACH(use, &uses) {
        double score = (double)use->weight;
        if (kind == LABEL_BLOCKED)
            score *= (double)MIN(use->samples + 1, WAITS_OF_A_BUSY_THREAD);
        if (score > best) {
            best = score;
            *heaviest = *use;
        }
    }
    return NULL;
}

static struct error *add_kernel_share(struct page *page, const struct call_tree *tree)
{
    struct kernel_use use = {0};
    uint64_t kernel = 0, running = running_weight(call_tree_total(tree));
    TRY(find_heaviest_use(tree, LABEL_KERNEL, &use, &kernel));
    if ((double)kernel > SMALLEST_SHARE * (double)running)
        page_add_finding(
            page, finding_in_flame(page, use.name),
            "leads into the kernel for %.1f%% of the %s; the kernel has %.1f%% in all.",
            percent_of(use.weight, running), running_noun(page, tree), percent_of(kernel, running));
    return NULL;
}

static struct error *add_waits(struct page *page, const struct call_tree *tree)
{
    struct amount total = call_tree_total(tree);
    struct kernel_use use = {0};
    uint64_t blocked = 0;
    TRY(find_heaviest_use(tree, LABEL_BLOCKED, &use, &blocked));
    if (blocked)
        page_add_finding(page, finding_in_flame(page, use.name),
                         "kept %s blocked for %s. All threads were blocked for %.1f%% of their "
                         "time.",
                         use.thread ? model_string(page->model, use.thread).data : "threads",
                         format_weight(page->model, tree->unit, (int64_t)use.weight).text,
                         percent_of(blocked, total.weight));
    if ((double)total.runnable > SMALLEST_SHARE * (double)(total.weight - total.blocked))
        page_add_finding(page, (struct finding){0},
                         "Threads waited %s for a CPU, %.1f%% of the time that they could run.",
                         format_weight(page->model, tree->unit, (int64_t)total.runnable).text,
                         percent_of(total.runnable, total.weight - total.blocked));
    return NULL;
}

struct error *page_add_profile_findings(struct page *page, const struct call_tree *tree)
{
    TRY(add_busiest_function(page, tree));
    add_heaviest_branch(page, tree);
    TRY(add_kernel_share(page, tree));
    return add_waits(page, tree);
}

static struct cell cell_named(const struct table *table, size_t row, const char *key)
{
    for (size_t column = 0; column < table->column_count; column++)
        if (table->columns[column].key && !strcmp(table->columns[column].key, key))
            return table_row(table, row)[column];
    return cell_null();
}

static struct number_text duration_named(const struct table *table, size_t row, const char *key)
{
    return format_duration(cell_named(table, row, key).integer);
}

void page_add_call_findings(struct page *page, const struct table *summary)
{
    if (!table_row_count(summary))
        return;
    page_add_finding(page, (struct finding){cell_named(summary, 0, "name").text.data, VIEW_CALLS},
                     "took the most time of all calls: %s in %s calls, with a median of %s and a "
                     "99th percentile of %s.",
                     duration_named(summary, 0, "total_ns").text,
                     format_count(cell_named(summary, 0, "count").integer).text,
                     duration_named(summary, 0, "p50_ns").text,
                     duration_named(summary, 0, "p99_ns").text);
}
