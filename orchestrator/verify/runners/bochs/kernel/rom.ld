/* The kernel runs from the 64 KB ROM, and keeps its variables in the second megabyte of RAM. Both
 * are seen through the top 2 GB of addresses, which leaves the lower half to the driver. */
SECTIONS {
    . = 0xffffffff800f0000;
    .rom : {
        *(.boot) *(.text*) *(.rodata*)
        . = ADDR(.rom) + 0xfff0;
        *(.reset)
        . = ADDR(.rom) + 0x10000;
    }
    .bss (NOLOAD) : { bss_start = .; *(.bss*) . = ALIGN(8); bss_end = .; }
    .data : { *(.data*) }
    /DISCARD/ : { *(.eh_frame) }
}
ASSERT(SIZEOF(.data) == 0, "nothing copies initialised variables to RAM")
ASSERT(bss_end <= 0xffffffff80000000 + IMAGE_ADDRESS, "the variables overlap the image")
