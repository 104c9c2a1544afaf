/* The firmware lies in the core's own small memories, which the driver cannot reach. */
ENTRY(reset)
SECTIONS {
    .text 0x10000000 : { KEEP(*(.vectors)) *(.text* .rodata*) }
    .data 0x30000000 : { *(.data* .bss*) }
    /DISCARD/ : { *(.ARM.exidx*) }
}
