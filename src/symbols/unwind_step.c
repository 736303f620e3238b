#include "symbols/unwind_step.h"

#include "symbols/dwarf_expression.h"

#include <dwarf.h>

static bool is_known(const struct registers *registers, unsigned number)
{
    return registers->known >> number & 1;
}

static bool return_to_caller(const struct arch *arch, struct registers *registers, uint64_t sp)
{
    if (!is_known(registers, arch->return_address))
        return false;
    registers->pc = registers->values[arch->return_address] & arch->code_address_mask;
    registers->known &= arch->callee_saved;
    registers_set(registers, arch->sp, sp);
    return true;
}

static void restore_register(struct registers *registers, unsigned number,
                             const struct stack_copy *stack, uint64_t address)
{
    uint64_t value = 0;
    if (stack_copy_read(stack, address, sizeof value, &value))
        registers_set(registers, number, value);
    else if (address >= stack->address) /* below the copy, an epilogue has already popped it */
        registers->known &= ~(1U << number);
}

static bool unwind_by_offsets(const struct arch *arch, const struct unwind_row *row,
                              const struct stack_copy *stack, struct registers *registers)
{
    if (!is_known(registers, row->cfa_register))
        return false;
    uint64_t cfa = registers->values[row->cfa_register] + (uint64_t)(int64_t)row->cfa_offset;
    for (unsigned i = 0; i < row->saved_count; i++)
        restore_register(registers, row->saved_registers[i], stack,
                         cfa + (uint64_t)(int64_t)row->saved_offsets[i]);
    return return_to_caller(arch, registers, cfa);
}

static void evaluate_register(Dwarf_Frame *frame, unsigned column,
                              const struct expression_context *context, struct registers *caller,
                              unsigned number)
{
    Dwarf_Op storage[3], *ops = NULL;
    size_t count = 0;
    if (dwarf_frame_register(frame, (int)column, storage, &ops, &count) != 0)
        return;
    /* An unchanged return address stays in its column's register. */
    Dwarf_Op unchanged = {.atom = DW_OP_regx, .number = column};
    struct expression_result result;
    if (!expression_evaluate(count ? ops : &unchanged, MAX(count, 1), context, &result))
        caller->known &= ~(1U << number);
    else if (result.is_value)
        registers_set(caller, number, result.value);
    else
        restore_register(caller, number, context->stack, result.value);
}

static bool unwind_by_expressions(const struct arch *arch, const struct unwind_row *row,
                                  const struct stack_copy *stack, struct registers *registers)
{
    struct registers callee = *registers;
    if (!arch->has_link_register) /* a PLT's rule reads the pc under this number */
        registers_set(&callee, arch->return_address, callee.pc);
    struct expression_context context = {.registers = &callee, .stack = stack};
    struct expression_result cfa;
    Dwarf_Op *ops = NULL;
    size_t count = 0;
    int return_column = dwarf_frame_info(row->dwarf, NULL, NULL, NULL);
    if (return_column < 0 || dwarf_frame_cfa(row->dwarf, &ops, &count) != 0 ||
        !expression_evaluate(ops, count, &context, &cfa))
        return false;
    context.cfa = cfa.value;
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        evaluate_register(row->dwarf,
                          number == arch->return_address ? (unsigned)return_column : number,
                          &context, registers, number);
    uint32_t restored = registers->known;
    if (!return_to_caller(arch, registers, cfa.value))
        return false;
    if (row->is_signal_frame) /* a signal preserves scratch registers too */
        registers->known |= restored & ~(1U << arch->return_address);
    return true;
}

static bool unwind_by_signal_context(const struct arch *arch, const struct stack_copy *stack,
                                     struct registers *registers)
{
    uint64_t start = registers->values[arch->sp] + arch->signal_registers_offset, word = 0;
    if (!stack_copy_read(stack, start, sizeof word, &word) ||
        !stack_copy_read(stack, start + (arch->signal_order.count - 1) * sizeof word, sizeof word,
                         &word))
        return false;
    registers_load(registers, arch->signal_order, UINT64_MAX,
                   stack->bytes.data + (start - stack->address));
    return true;
}

bool unwind_by_row(const struct arch *arch, const struct unwind_row *row,
                   const struct stack_copy *stack, struct registers *registers)
{
    if (row->kind == RULE_OFFSETS)
        return unwind_by_offsets(arch, row, stack, registers);
    if (row->kind == RULE_EXPRESSION)
        return unwind_by_expressions(arch, row, stack, registers);
    return unwind_by_signal_context(arch, stack, registers);
}

bool unwind_by_frame_pointer(const struct arch *arch, const struct stack_copy *stack,
                             struct registers *registers)
{
    uint64_t fp = registers->values[arch->fp], caller_fp = 0, return_address = 0;
    if (!is_known(registers, arch->fp) || fp < registers->values[arch->sp] || fp % 8 ||
        !stack_copy_read(stack, fp, 8, &caller_fp) ||
        !stack_copy_read(stack, fp + 8, 8, &return_address))
        return false;
    registers->known = 0; /* where the other registers were saved is not known */
    registers_set(registers, arch->fp, caller_fp);
    registers_set(registers, arch->return_address, return_address);
    return return_to_caller(arch, registers, fp + 16);
}

bool unwind_frameless(const struct arch *arch, const struct stack_copy *stack,
                      struct registers *registers)
{
    uint64_t sp = registers->values[arch->sp];
    if (!arch->has_link_register) {
        restore_register(registers, arch->return_address, stack, sp);
        sp += 8;
    }
    return return_to_caller(arch, registers, sp);
}
