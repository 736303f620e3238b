/* From one frame's registers to its caller's, using nothing but the copied stack. */
#pragma once

#include "symbols/unwind_table.h"

struct stack_copy {
    uint64_t address;
    struct slice bytes;
};

static inline bool stack_copy_read(const struct stack_copy *stack, uint64_t address, size_t size,
                                   uint64_t *value)
{
    uint64_t offset = address - stack->address;
    if (offset > stack->bytes.size || size > stack->bytes.size - offset)
        return false;
    *value = 0;
    memcpy(value, stack->bytes.data + offset, size);
    return true;
}

/* Each returns false, with the registers in no useful state, if the caller is out of reach. */

/* For a row of RULE_OFFSETS, RULE_EXPRESSION or RULE_SIGRETURN. */
bool unwind_by_row(const struct arch *arch, const struct unwind_row *row,
                   const struct stack_copy *stack, struct registers *registers);
bool unwind_by_frame_pointer(const struct arch *arch, const struct stack_copy *stack,
                             struct registers *registers);
/* As at a function's first instruction, which also holds throughout a PLT stub. */
bool unwind_frameless(const struct arch *arch, const struct stack_copy *stack,
                      struct registers *registers);
