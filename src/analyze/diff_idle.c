#include "analyze/diff_idle.h"

#include "base/clock.h"

static const double MOST_OF = 0.9;
/* A thread that wakes more often than this is working, however little it runs. */
static const uint64_t SHORTEST_IDLE_WAIT_NS = 50 * NS_PER_MS;

struct input_load {
    double span; /* the weight of its longest-lived thread */
    double busy; /* all weight that does not look idle */
};

struct node_load {
    double all[SIDES], idle[SIDES];
};

static struct error *measure_spans(const struct profile *profile, const node_id *leaves,
                                   struct input_load *inputs)
{
    SCOPED(map_deinit) MAP(double) threads = {0};
    for (size_t i = 0; i < profile->sums.count; i++) {
        if (!leaves[i])
            continue;
        const struct sample_origin *origin = profile_origin(profile, &profile->sums.items[i]);
        double *weight =
            map_insert(&threads, map_pair_key(origin->input, origin->tid ?: ~origin->comm));
        TRY_ALLOC(weight);
        *weight += (double)profile->sums.items[i].weight;
        inputs[origin->input].span = MAX(inputs[origin->input].span, *weight);
    }
    return NULL;
}

static bool looks_idle(const struct profile *profile, const struct stack_sum *sum,
                       const struct input_load *inputs)
{
    const struct sample_origin *origin = profile_origin(profile, sum);
    /* Where the weight is the number of samples, the length of a wait is not known. */
    bool waits_long =
        sum->weight == sum->samples || sum->weight / MAX(sum->samples, 1) >= SHORTEST_IDLE_WAIT_NS;
    return origin->state == THREAD_BLOCKED && waits_long &&
           (double)sum->weight >= MOST_OF * inputs[origin->input].span;
}

struct error *diff_find_idle(const struct diff *diff, const struct call_tree *tree,
                             const node_id *leaves, bool *idle)
{
    const struct profile *profile = &diff->profile;
    OWNED(free) struct input_load *inputs = calloc(diff->inputs.count + 1, sizeof *inputs);
    OWNED(free) struct node_load *nodes = calloc(tree->nodes.count, sizeof *nodes);
    TRY_ALLOC(inputs && nodes);
    TRY(measure_spans(profile, leaves, inputs));
    for (size_t i = 0; i < profile->sums.count; i++) {
        const struct stack_sum *sum = &profile->sums.items[i];
        if (leaves[i] && !looks_idle(profile, sum, inputs))
            inputs[profile_origin(profile, sum)->input].busy += (double)sum->weight;
    }
    for (size_t i = 0; i < profile->sums.count; i++) {
        const struct stack_sum *sum = &profile->sums.items[i];
        uint32_t input = profile_origin(profile, sum)->input;
        enum side side = diff->inputs.items[input].side;
        nodes[leaves[i]].all[side] += (double)sum->weight;
        /* Where nothing else goes on, the wait is the program's work. */
        if (looks_idle(profile, sum, inputs) && inputs[input].busy >= inputs[input].span / 2)
            nodes[leaves[i]].idle[side] += (double)sum->weight;
    }
    for (node_id id = 1; id < tree->nodes.count; id++)
        idle[id] = nodes[id].idle[BEFORE] > MOST_OF * nodes[id].all[BEFORE] &&
                   nodes[id].idle[AFTER] > MOST_OF * nodes[id].all[AFTER];
    return NULL;
}
