/* Arm's MPS2 with the AN386 image. It has 4 MB of each memory, but this is all that is needed. */
MEMORY {
    FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 16K
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 4K
}

ENTRY(reset)

SECTIONS {
    .text : {
        KEEP(*(.vectors))
        *(.text .text.* .rodata .rodata.*)
    } > FLASH

    .data : ALIGN(4) {
        data_start = .;
        *(.data .data.*)
        . = ALIGN(4);
        data_end = .;
    } > RAM AT > FLASH
    data_image = LOADADDR(.data);

    .bss (NOLOAD) : ALIGN(4) {
        bss_start = .;
        *(.bss .bss.*)
        . = ALIGN(4);
        bss_end = .;
    } > RAM

    /DISCARD/ : { *(.ARM.exidx*) }

    stack_top = ORIGIN(RAM) + LENGTH(RAM);
    ASSERT(stack_top - bss_end >= 2K, "too little RAM is left for the stack")
}
