/* f64 division for a Cortex-M, rounded as IEEE 754 says. Zig's is a bit off for subnormal results,
 * which would make a right bit_exact library differ from other targets. */
typedef __UINT64_TYPE__ Bits;

#define SIGN (1ull << 63)
#define ONE (1ull << 52)
#define INFINITE (0x7ffull << 52)

/* Gives the exponent, and leaves a significand of at least ONE. */
static int normalise(Bits *x) {
    int exponent = *x >> 52;
    if (exponent) *x = (*x & (ONE - 1)) | ONE;
    else for (exponent = 1; *x < ONE; exponent--) *x <<= 1;
    return exponent;
}

Bits __aeabi_ddiv(Bits a, Bits b) {
    Bits sign = (a ^ b) & SIGN, quotient = 0;
    a &= ~SIGN, b &= ~SIGN;
    if (a > INFINITE || b > INFINITE || (a == b && (!a || a == INFINITE))) return INFINITE | ONE / 2;
    if (a == INFINITE || !b) return sign | INFINITE;
    if (b == INFINITE || !a) return sign;
    int exponent = normalise(&a) - normalise(&b) + 1023;
    if (a < b) a <<= 1, exponent--;
    if (exponent >= 0x7ff) return sign | INFINITE;
    if (exponent < -52) return sign;
    /* All the bits that the result has room for, and one to round by. */
    for (int bits = exponent > 0 ? 54 : 53 + exponent; bits; bits--, a <<= 1) {
        quotient <<= 1;
        if (a >= b) a -= b, quotient |= 1;
    }
    quotient = (quotient >> 1) + (quotient & 1 && (a || quotient & 2));
    return sign | (quotient + (exponent > 0 ? (Bits)(exponent - 1) << 52 : 0));
}
