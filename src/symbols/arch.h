/* All that the stack walker knows about processors. Registers go by their DWARF numbers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { REGISTER_COUNT = 32 };

struct registers {
    uint64_t pc;
    uint64_t values[REGISTER_COUNT];
    uint32_t known; /* a bit per entry of `values` */
};

/* How some kernel structure lists the registers. */
struct register_order {
    const int8_t *numbers; /* DWARF numbers, or one of the two below */
    size_t count;
};

enum { REGISTER_UNUSED = -1, REGISTER_PC = -2 };

struct arch {
    const char *name; /* as uname prints it */
    uint16_t elf_machine;
    uint8_t sp, fp, return_address;
    bool has_link_register; /* a call leaves its return address in a register, not on the stack */
    uint32_t callee_saved;
    uint64_t code_address_mask; /* removes pointer authentication codes */
    uint64_t perf_registers;    /* for sample_regs_user */
    struct register_order perf_order, pt_regs_order;
    /* Where a signal frame keeps the interrupted registers, from the trampoline's sp. Used only
     * where the trampoline has no unwind rules of its own; `sigreturn_code` identifies it. */
    uint64_t sigreturn_code;
    uint16_t signal_registers_offset;
    struct register_order signal_order;
    /* The GOT slot through which a PLT entry jumps; 0 if the code is no such entry. */
    uint64_t (*plt_slot)(const uint8_t *code, size_t size, uint64_t address);
};

const struct arch *arch_of_host(void);
/* "x86_64", "aarch64" or "arm64"; NULL for others, whose stacks cannot be unwound. */
const struct arch *arch_by_name(const char *name);

const struct arch *arch_by_elf_machine(unsigned machine);

/* From 64-bit words, which need not be aligned: one for each entry of `order` that is in `mask`. */
void registers_load(struct registers *registers, struct register_order order, uint64_t mask,
                    const void *words);
/* From the values of a perf sample taken with `mask`, which need not be aligned. */
void arch_registers_from_perf(const struct arch *arch, uint64_t mask, const void *values,
                              struct registers *registers);
/* From the first words of the kernel's struct pt_regs: 21 on x86-64, 34 on arm64. */
enum { PT_REGS_WORDS = 34 };
void arch_registers_from_pt_regs(const struct arch *arch, const uint64_t words[PT_REGS_WORDS],
                                 struct registers *registers);

static inline void registers_set(struct registers *registers, unsigned number, uint64_t value)
{
    registers->values[number] = value;
    registers->known |= 1U << number;
}
