/* The integer arithmetic for which a compiler calls its library on the smallest CPUs: Thumb-1 has
 * no division and no long multiplication, and RV32I no multiplication at all.
 *
 * The includer defines INTEGER_HELPER as these functions' linkage. They do their work in halves
 * and in loops, since they may not call themselves. */

typedef __UINT32_TYPE__ Low;
typedef __UINT64_TYPE__ Long;

static inline Long joined(Low high, Low low) { return (Long)high << 32 | low; }

INTEGER_HELPER Long __aeabi_lmul(Long a, Long b) {
    Low a_low = a & 0xffff, a_high = (Low)a >> 16, b_low = b & 0xffff, b_high = (Low)b >> 16;
    /* Or clang would see a long multiplication here, and call this very function for it. */
    __asm__("" : "+r"(a_low), "+r"(b_low));
    Low middle = a_high * b_low + (a_low * b_low >> 16);
    Low other_middle = a_low * b_high + (middle & 0xffff);
    Low high = a_high * b_high + (middle >> 16) + (other_middle >> 16);
    return joined(high + (Low)(a >> 32) * (Low)b + (Low)a * (Low)(b >> 32), (Low)a * (Low)b);
}

INTEGER_HELPER Long __aeabi_llsl(Long a, int count) {
    Low high = a >> 32, low = a;
    if (count >= 32) return joined(low << (count - 32), 0);
    return count ? joined(high << count | low >> (32 - count), low << count) : a;
}

INTEGER_HELPER Long __aeabi_llsr(Long a, int count) {
    Low high = a >> 32, low = a;
    if (count >= 32) return high >> (count - 32);
    return count ? joined(high >> count, low >> count | high << (32 - count)) : a;
}

INTEGER_HELPER Low __aeabi_uidiv(Low a, Low b) {
    Low quotient = 0;
    for (int bit = 31; bit >= 0; bit--)
        if (a >> bit >= b) a -= b << bit, quotient |= (Low)1 << bit;
    return quotient;
}

INTEGER_HELPER Low __udivsi3(Low a, Low b) { return __aeabi_uidiv(a, b); }

INTEGER_HELPER Long __muldi3(Long a, Long b) {
    Long product = 0;
    for (; b; a <<= 1, b >>= 1)
        if (b & 1) product += a;
    return product;
}

INTEGER_HELPER Low __mulsi3(Low a, Low b) { return __muldi3(a, b); }
