/* From addresses, registers and stack bytes to a stack of the model. Its frames are pending: pass
 * the event through the namer. Live samples, BPF records and perf.data all come this way. */
#pragma once

#include "perf/tasks.h"
#include "symbols/arch.h"

/* Whatever is known of one stack. Address lists are leaf first, and need not be aligned. */
struct stack_input {
    uint32_t pid, tid;
    const void *kernel;
    size_t kernel_count;
    /* Either the kernel's walk of the frame pointers... */
    const void *user;
    size_t user_count;
    bool chain_was_cut; /* that walk stopped at its depth limit */
    /* ...or what unwinding needs: the user registers, and the bytes from their sp upwards. */
    bool has_registers;
    struct registers registers;
    struct slice stack_bytes;
    bool stack_was_cut;        /* the stack goes on past those bytes */
    const struct vm_stack *vm; /* the thread's Ruby frames, if any: see perf/weave.h */
    bool vm_was_lost;          /* it has such frames, but they could not be read */
};

struct stacks;

/* With a NULL `arch`, registers give only their leaf. */
MUST_CHECK struct error *stacks_create(struct model *model, struct modules *modules,
                                       struct tasks *tasks, const struct arch *arch,
                                       struct stacks **stacks);
void stacks_destroy(struct stacks *stacks);
DEFINE_OWNED(struct stacks, stacks_destroy)

/* Sets `event->stack`, and EVENT_TRUNCATED in its flags if the root was not reached. */
MUST_CHECK struct error *stacks_build(struct stacks *stacks, const struct stack_input *input,
                                      struct event *event);

/* `input` points into the sample. */
MUST_CHECK struct error *stacks_read_sample(struct stacks *stacks,
                                            const struct perf_event_attr *attr,
                                            const struct perf_sample *sample,
                                            struct stack_input *input);
/* Sets the event's time, cpu, pid, tid, comm and stack from a sample. */
MUST_CHECK struct error *stacks_describe_sample(struct stacks *stacks,
                                                const struct perf_event_attr *attr,
                                                const struct perf_sample *sample,
                                                struct event *event);
