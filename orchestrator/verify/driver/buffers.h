/* The buffers of a case: where they lie, and whether a call changed what is around them.
 *
 * A buffer's content is lines, which come in groups; most buffers are one line. Where there are
 * more, the padding between them may be gigabytes, so only the pages near a line are filled and
 * watched. Long gaps are left unmapped, like guard pages, and short ones are never touched.
 */

enum { MAX_BUFFERS = 1024, GUARD_BYTES = 1 << 20 };
/* Emulators slow down with each separate mapping. */
enum { MOST_UNMAPPED_GAPS = 64 };
/* With at most this many lines, the pages before and after each line are checked too. */
enum { FEW_LINES = 1024 };
#define AT_END ((Word)-1)

typedef struct {
    Word size, offset, fill, is_sent;
    Word line_bytes, lines, line_step, groups, group_step;
} Buffer;
typedef struct { Word address, stray_write; } BufferReport;

/* Whole pages, with nothing mapped on either side. */
typedef struct { char *start; size_t size; } Region;

/* `pages` holds the buffer. A buffer of several lines also has `content`, which holds its lines
 * end to end, and `is_watched`, which has a flag for each page that is filled and checked. */
typedef struct { Region pages, content, is_watched; } Storage;

static size_t page_bytes;
static Buffer buffers[MAX_BUFFERS];
static BufferReport buffer_reports[MAX_BUFFERS];
static Storage storages[MAX_BUFFERS];

static size_t whole_pages(size_t bytes) {
    return ((bytes ? bytes : 1) + page_bytes - 1) & -page_bytes;
}

static void release(Region *region) {
    if (region->size) unmap(region->start - GUARD_BYTES, region->size + 2 * GUARD_BYTES);
    region->size = 0;
}

/* Reserves addresses for the region and its guards, but makes none of them accessible. */
static void set_aside(Region *region, size_t bytes) {
    release(region);
    region->size = whole_pages(bytes);
    region->start = reserve(region->size + 2 * GUARD_BYTES) + GUARD_BYTES;
}

static void resize(Region *region, size_t bytes) {
    if (whole_pages(bytes) == region->size) return;
    set_aside(region, bytes);
    make_usable(region->start, region->size);
}

static char *address_of(Word buffer) { return (char *)(uintptr_t)buffer_reports[buffer].address; }

static size_t line_count(const Buffer *buffer) {
    return (size_t)buffer->lines * (size_t)buffer->groups;
}

static size_t content_bytes(const Buffer *buffer) {
    return line_count(buffer) * (size_t)buffer->line_bytes;
}

static size_t region_bytes(const Buffer *buffer) {
    return buffer->size + (buffer->offset == AT_END ? 0 : buffer->offset);
}

/* Memory that shares a page with a buffer cannot be unmapped, so it is filled with a pattern and
 * checked after the call. */
static void fill(char *from, char *to, Word pattern) {
    for (Word *at = (Word *)((uintptr_t)from & -8); (char *)at < to; at++) *at = pattern;
}

static uintptr_t first_change(char *from, char *to, Word pattern) {
    while (from < to) {
        size_t phase = (uintptr_t)from & 7;
        if (phase == 0 && to - from >= 8 && *(Word *)from == pattern) from += 8;
        else if (*from == ((char *)&pattern)[phase]) from++;
        else return (uintptr_t)from;
    }
    return 0;
}

/* Only lines of bytes may lie off a word's boundary, where some CPUs cannot access a word. */
static void copy_line(char *to, const char *from, size_t bytes) {
    if (((uintptr_t)to | (uintptr_t)from | bytes) & 3)
        for (size_t i = 0; i < bytes; i++) to[i] = from[i];
    else
        for (size_t i = 0; i < bytes / 4; i++) ((uint32_t *)to)[i] = ((const uint32_t *)from)[i];
}

/* WATCH flags a line's pages. SCATTER copies a line into the buffer, and GATHER copies it back.
 * ERASE overwrites it with the fill. */
typedef enum { WATCH, SCATTER, GATHER, ERASE } LineAction;

/* `content` is the line's place in the storage's content. */
static void handle_line(Word index, LineAction action, char *line, char *content) {
    const Buffer *buffer = &buffers[index];
    const Storage *storage = &storages[index];
    size_t bytes = (size_t)buffer->line_bytes;
    if (action == WATCH) {
        size_t margin = line_count(buffer) <= FEW_LINES ? page_bytes : 0;
        size_t start = line - storage->pages.start, end = start + bytes + margin;
        if (end > storage->pages.size) end = storage->pages.size;
        start = start > margin ? start - margin : 0;
        int shift = __builtin_ctz(page_bytes);
        for (size_t page = start >> shift; page <= (end - 1) >> shift; page++)
            storage->is_watched.start[page] = 1;
    } else if (action == SCATTER) {
        copy_line(line, content, bytes);
    } else if (action == GATHER) {
        copy_line(content, line, bytes);
    } else {
        const char *pattern = (const char *)&buffer->fill;
        for (char *at = line; at < line + bytes; at++) *at = pattern[(uintptr_t)at & 7];
    }
}

static void for_each_line(Word index, LineAction action) {
    const Buffer *buffer = &buffers[index];
    char *group = address_of(index), *content = storages[index].content.start;
    for (size_t i = 0; i < buffer->groups; i++, group += buffer->group_step) {
        char *line = group;
        for (size_t j = 0; j < buffer->lines; j++, line += buffer->line_step) {
            handle_line(index, action, line, content);
            content += buffer->line_bytes;
        }
    }
}

/* Makes the watched pages usable, and the short gaps between them. */
static void map_watched(const Storage *storage) {
    const char *is_watched = storage->is_watched.start;
    char *page = storage->pages.start, *end = page + storage->pages.size;
    char *mapped_start = 0, *mapped_end = 0;
    for (; page < end; page += page_bytes) {
        if (!*is_watched++) continue;
        if (mapped_start && page - mapped_end > storage->pages.size / MOST_UNMAPPED_GAPS) {
            make_usable(mapped_start, mapped_end - mapped_start);
            mapped_start = 0;
        }
        if (!mapped_start) mapped_start = page;
        mapped_end = page + page_bytes;
    }
    make_usable(mapped_start, mapped_end - mapped_start);
}

static void place(Word index) {
    const Buffer *buffer = &buffers[index];
    const Region *pages = &storages[index].pages;
    size_t offset = buffer->offset == AT_END ? pages->size - buffer->size : buffer->offset;
    buffer_reports[index].address = (uintptr_t)(pages->start + offset);
}

static void receive_content(char *destination, const Buffer *buffer) {
    if (!receive(destination, content_bytes(buffer))) die("the cases end early\n");
}

static void load_one_line(Word index) {
    const Buffer *buffer = &buffers[index];
    Region *pages = &storages[index].pages;
    resize(pages, region_bytes(buffer));
    place(index);
    char *start = address_of(index), *end = start + buffer->size;
    fill(pages->start, buffer->is_sent ? start : end, buffer->fill);
    fill(end, pages->start + pages->size, buffer->fill);
    if (buffer->is_sent) receive_content(start, buffer);
}

static void load_lines(Word index) {
    const Buffer *buffer = &buffers[index];
    Storage *storage = &storages[index];
    Region *pages = &storage->pages, *flags = &storage->is_watched;
    set_aside(pages, region_bytes(buffer));
    place(index);
    resize(&storage->content, content_bytes(buffer));
    resize(flags, pages->size >> __builtin_ctz(page_bytes));
    fill(flags->start, flags->start + flags->size, 0);
    for_each_line(index, WATCH);
    map_watched(storage);
    const char *is_watched = flags->start;
    for (char *page = pages->start; page < pages->start + pages->size; page += page_bytes)
        if (*is_watched++) fill(page, page + page_bytes, buffer->fill);
    if (!buffer->is_sent) return;
    receive_content(storage->content.start, buffer);
    for_each_line(index, SCATTER);
}

/* Mappings of the right size are reused. All others are freed first, to keep peak memory low. */
static void load_buffers(Word count) {
    static Word earlier_count;
    for (Word i = 0; i < earlier_count; i++) {
        Storage *storage = &storages[i];
        int fits = i < count && storage->pages.size == whole_pages(region_bytes(&buffers[i]));
        if (!fits || storage->content.size) release(&storage->pages);
        release(&storage->content);
        release(&storage->is_watched);
    }
    earlier_count = count;
    for (Word i = 0; i < count; i++) {
        if (line_count(&buffers[i]) > 1) load_lines(i);
        else load_one_line(i);
    }
}

static uintptr_t stray_write_beside_line(Word index) {
    const Region *pages = &storages[index].pages;
    Word pattern = buffers[index].fill;
    char *start = address_of(index), *end = start + buffers[index].size;
    uintptr_t after = first_change(end, pages->start + pages->size, pattern);
    return after ? after : first_change(pages->start, start, pattern);
}

/* Takes the lines out first, so that nothing but fill should be left. */
static uintptr_t stray_write_among_lines(Word index) {
    const Region *pages = &storages[index].pages;
    const char *is_watched = storages[index].is_watched.start;
    for_each_line(index, GATHER);
    for_each_line(index, ERASE);
    uintptr_t changed = 0;
    for (char *page = pages->start; page < pages->start + pages->size; page += page_bytes)
        if (*is_watched++ && !changed)
            changed = first_change(page, page + page_bytes, buffers[index].fill);
    return changed;
}

static void inspect_buffer(Word index) {
    int has_lines = line_count(&buffers[index]) > 1;
    buffer_reports[index].stray_write =
        has_lines ? stray_write_among_lines(index) : stray_write_beside_line(index);
}

/* Call `inspect_buffer` first, which gathers the lines. */
static void send_content(Word index) {
    const Buffer *buffer = &buffers[index];
    int has_lines = line_count(buffer) > 1;
    send(has_lines ? storages[index].content.start : address_of(index), content_bytes(buffer));
}
