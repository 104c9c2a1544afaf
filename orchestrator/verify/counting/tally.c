/* Tallies the basic blocks that each of the driver's calls executes. It runs on the host, as a
 * plugin of QEMU or as a hook of unicorn. tally.py compiles it, and reads what it writes.
 *
 * RETURN_ADDRESS is where calls return to in the driver's trampoline. The block that ends there
 * makes a call, and the block that starts there follows it.
 *
 * For each call, TALLY_FILE gets rows of (address, bytes, times), and then (function, 0, 0).
 */
typedef __SIZE_TYPE__ size_t;
typedef __UINT64_TYPE__ Word;

/* From the emulator's own libc. */
typedef struct File File;
File *fopen(const char *path, const char *mode);
size_t fwrite(const void *data, size_t size, size_t count, File *file);
int fflush(File *file);
int ferror(File *file);

/* A block is its address and its size in one word. The address alone is not enough, since an
 * emulator may cut the same code differently from one time to the next. */
enum { SIZE_BITS = 16, SLOT_BITS = 18, SLOTS = 1 << SLOT_BITS };
typedef struct { Word block, times; } Slot;

static Word block_of(Word address, Word bytes) { return address << SIZE_BITS | bytes; }
static Word address_of(Word block) { return block >> SIZE_BITS; }
static Word bytes_of(Word block) { return block & ((1 << SIZE_BITS) - 1); }

static File *file;
static Slot slots[SLOTS]; /* a hash table with linear probing */
static size_t used_slots;
static int is_in_call;
static Word function;

static void write_row(Word address, Word bytes, Word times) {
    Word row[] = {address, bytes, times};
    /* After a failed write the file must end, or a count would be too low. */
    if (!ferror(file)) fwrite(row, sizeof row, 1, file);
}

static void empty_table(void) {
    for (Slot *slot = slots; used_slots; slot++) {
        if (!slot->block) continue;
        write_row(address_of(slot->block), bytes_of(slot->block), slot->times);
        *slot = (Slot){0, 0};
        used_slots--;
    }
}

static void add(Word block) {
    size_t index = block * 0x9e3779b97f4a7c15ull >> (64 - SLOT_BITS); /* Fibonacci hashing */
    while (slots[index].block && slots[index].block != block) index = (index + 1) % SLOTS;
    slots[index].block = block;
    if (slots[index].times++ == 0 && ++used_slots == SLOTS / 2) empty_table();
}

static void on_block(Word block) {
    Word address = address_of(block);
    if (!is_in_call) {
        is_in_call = address + bytes_of(block) == RETURN_ADDRESS;
    } else if (address != RETURN_ADDRESS) {
        if (!function) function = address;
        add(block);
    } else {
        empty_table();
        write_row(function, 0, 0);
        fflush(file);
        is_in_call = function = 0;
    }
}

/* Returns 0 on success. */
int open_tally(void) {
    file = fopen(TALLY_FILE, "wb");
    return !file;
}

#ifndef QEMU_PLUGIN_VERSION

void unicorn_block_hook(void *engine, Word address, __UINT32_TYPE__ bytes, void *data) {
    on_block(block_of(address, bytes));
}

#else

/* The part of QEMU's plugin interface that is used here. No package installs its header. */
typedef struct Translation Translation;
typedef struct Instruction Instruction;
enum { READS_NO_REGISTERS = 0 };
void qemu_plugin_register_vcpu_tb_trans_cb(Word plugin, void (*)(Word, Translation *));
void qemu_plugin_register_vcpu_tb_exec_cb(Translation *, void (*)(unsigned, void *), int, void *);
Word qemu_plugin_tb_vaddr(const Translation *);
size_t qemu_plugin_tb_n_insns(const Translation *);
Instruction *qemu_plugin_tb_get_insn(const Translation *, size_t index);
Word qemu_plugin_insn_vaddr(const Instruction *);
size_t qemu_plugin_insn_size(const Instruction *);

int qemu_plugin_version = QEMU_PLUGIN_VERSION;

_Static_assert(sizeof(void *) == sizeof(Word), "a block is passed as a pointer");

static void on_execution(unsigned cpu, void *block) { on_block((Word)block); }

static void on_translation(Word plugin, Translation *code) {
    const Instruction *last = qemu_plugin_tb_get_insn(code, qemu_plugin_tb_n_insns(code) - 1);
    Word start = qemu_plugin_tb_vaddr(code);
    Word end = qemu_plugin_insn_vaddr(last) + qemu_plugin_insn_size(last);
    void *block = (void *)block_of(start, end - start);
    qemu_plugin_register_vcpu_tb_exec_cb(code, on_execution, READS_NO_REGISTERS, block);
}

int qemu_plugin_install(Word plugin, const void *info, int argc, char **argv) {
    qemu_plugin_register_vcpu_tb_trans_cb(plugin, on_translation);
    return open_tally();
}

#endif
