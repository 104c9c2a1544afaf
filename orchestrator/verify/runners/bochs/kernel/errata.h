/* Bochs 2.7 loads 16 bytes for AVX-512's `vmovddup m64, xmm`, so correct code faults at the end of
 * a buffer. `vpbroadcastq` does the same and is as long, so it takes that instruction's place. A real
 * overrun then faults again. */

/* True if the instruction at this address was replaced, and should be tried again. */
static int mend_wide_load(Word address) {
    enum { EVEX = 0x62, MOVDDUP = 0x12, PBROADCASTQ = 0x59 };
    uint8_t *code[5]; /* they may lie in two pages */
    for (int i = 0; i < 5; i++)
        if (!(code[i] = (uint8_t *)touch(address + i))) return 0;
    int is_f2_0f = (*code[1] & 7) == 1 && (*code[2] & 3) == 3, is_xmm = !(*code[3] & 0x70);
    if (*code[0] != EVEX || !is_f2_0f || !is_xmm || *code[4] != MOVDDUP) return 0;
    *code[1] ^= 1 ^ 2; /* from the opcode map 0F to 0F38 */
    *code[2] ^= 3 ^ 1; /* from the prefix F2 to 66 */
    *code[4] = PBROADCASTQ;
    return 1;
}
