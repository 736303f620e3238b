/* The few questions that we ask of any ELF file. */
#pragma once

#include "host/elf_open.h"
#include "symbols/module.h"

#include <elfutils/libdw.h>

/* Empty if it takes no room in the file. */
const char *elf_section_name(Elf *elf, Elf_Scn *section, GElf_Shdr *header);
/* NULL if it is absent or takes no room in the file. `header` may be NULL. */
Elf_Scn *elf_find_section(Elf *elf, const char *name, GElf_Shdr *header);
/* Empty where elf_find_section() gives NULL. */
struct slice elf_section_bytes(Elf *elf, const char *name);
/* For functions, lines and unwinding; variables cannot be located. NULL if there is no DWARF, or
 * too much to decompress. */
Dwarf *elf_open_dwarf(Elf *elf);

struct build_id elf_build_id(Elf *elf);
/* The GNU build id among a run of ELF notes. */
struct build_id build_id_from_notes(struct slice notes);
/* Some recordings pad short ids with zeros. */
bool build_id_equal(const struct build_id *left, const struct build_id *right);

struct build_id_text {
    char text[2 * BUILD_ID_BYTES + 1];
};

struct build_id_text build_id_hex(const struct build_id *id);
