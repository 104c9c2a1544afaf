/* The driver's address space. As in Linux, a page gets its memory when it is first touched, so a
 * buffer with gigabytes of padding needs little. */

enum { PAGE = 4096, ENTRIES = 512, MAX_RANGES = 16384 };
enum { PRESENT = 1, WRITABLE = 2, USER = 4 };
#define NO_EXECUTE (1ul << 63)
#define FRAME_BITS 0x000ffffffffff000ul
#define PHYSICAL(address) ((void *)(0xffffffff80000000ul + (address)))
#define TOP_TABLE ((Word *)PHYSICAL(0x1000)) /* made by entry.S */
#define FIRST_FREE_ADDRESS (1ul << 40)
#define END_OF_ADDRESSES (1ul << 47)

typedef struct { Word start, end, rights; } Range;
typedef struct { Word count; Range ranges[MAX_RANGES]; } Ranges;

static Ranges reserved; /* in order of address */
static Ranges usable;
/* Frames from `next_frame` on were never used. Each freed one holds the address of the next. */
static Word next_frame, end_of_frames, freed_frames;

static void copy(void *to, const void *from, Word bytes) {
    Word words = bytes / 8, rest = bytes % 8;
    __asm__ volatile("rep movsq" : "+D"(to), "+S"(from), "+c"(words) : : "memory");
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(rest) : : "memory");
}

static Word take_frame(void) {
    Word frame = freed_frames;
    if (frame) freed_frames = *(Word *)PHYSICAL(frame);
    else if (next_frame < end_of_frames) frame = next_frame, next_frame += PAGE;
    else power_off("out of memory: a case needs more than Bochs has");
    Word *at = PHYSICAL(frame), words = PAGE / 8;
    __asm__ volatile("rep stosq" : "+D"(at), "+c"(words) : "a"(0ul) : "memory");
    return frame;
}

static void forget_translations(void) {
    __asm__ volatile("mov %%cr3, %%rax; mov %%rax, %%cr3" : : : "rax", "memory");
}

static void insert(Ranges *list, Word index, Range range) {
    if (list->count == MAX_RANGES) power_off("out of memory: a case has too many mappings");
    for (Word i = list->count++; i > index; i--) list->ranges[i] = list->ranges[i - 1];
    list->ranges[index] = range;
}

static void remove_within(Ranges *list, Word start, Word end) {
    Word kept = 0;
    for (Range *each = list->ranges; each < list->ranges + list->count; each++)
        if (each->start < start || each->end > end) list->ranges[kept++] = *each;
    list->count = kept;
}

/* A reservation has its page tables to itself, so that they can be freed with it. */
static Word whole_tables(Word bytes) { return (bytes + ENTRIES * PAGE - 1) & -(ENTRIES * PAGE); }

/* Returns 0 if there is no room. */
static Word reserve(Word bytes) {
    Word start = FIRST_FREE_ADDRESS, size = whole_tables(bytes), index = 0;
    while (index < reserved.count && reserved.ranges[index].start - start < size)
        start = reserved.ranges[index++].end;
    if (size > END_OF_ADDRESSES - start) return 0;
    insert(&reserved, index, (Range){start, start + size, 0});
    return start;
}

static void allow(Word start, Word bytes, Word rights) {
    insert(&usable, usable.count, (Range){start & -PAGE, (start + bytes + PAGE - 1) & -PAGE, rights});
}

/* Where the kernel finds this byte of the driver's, after mapping its page. 0 if it is not usable. */
static char *touch(Word address) {
    const Range *range = usable.ranges, *end = range + usable.count;
    while (range < end && (address < range->start || address >= range->end)) range++;
    if (range == end) return 0;
    Word *table = TOP_TABLE;
    for (int shift = 39; shift >= 12; shift -= 9) {
        Word *entry = &table[address >> shift & (ENTRIES - 1)];
        if (!*entry) *entry = take_frame() | PRESENT | USER | (shift > 12 ? WRITABLE : range->rights);
        table = PHYSICAL(*entry & FRAME_BITS);
    }
    return (char *)table + address % PAGE;
}

/* False unless all the bytes are usable. */
static int touch_all(Word address, Word bytes) {
    for (Word page = address & -PAGE; page < address + bytes; page += PAGE)
        if (!touch(page)) return 0;
    return address + bytes >= address;
}

static int store(Word address, const char *from, Word bytes) {
    while (bytes) {
        char *to = touch(address);
        if (!to) return 0;
        Word room = PAGE - address % PAGE, part = bytes < room ? bytes : room;
        copy(to, from, part);
        address += part, from += part, bytes -= part;
    }
    return 1;
}

/* Frees the pages and tables between the addresses. An entry of `table` spans 1 << shift bytes. */
static void free_pages(Word *table, int shift, Word start, Word end) {
    Word span = 1ul << shift;
    for (Word at = start & -span; at < end; at += span) {
        Word *entry = &table[at >> shift & (ENTRIES - 1)], frame = *entry & FRAME_BITS;
        if (!frame) continue;
        Word from = at > start ? at : start, to = at + span < end ? at + span : end;
        if (shift > 12) free_pages(PHYSICAL(frame), shift - 9, from, to);
        if (to - from < span) continue;
        *(Word *)PHYSICAL(frame) = freed_frames;
        freed_frames = frame, *entry = 0;
    }
}

/* Takes back a whole reservation. */
static void release(Word start, Word bytes) {
    Word end = start + whole_tables(bytes);
    remove_within(&reserved, start, end);
    remove_within(&usable, start, end);
    free_pages(TOP_TABLE, 39, start, end);
    forget_translations();
}
