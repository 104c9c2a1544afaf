/* IEEE 754 arithmetic on the bits of one format, rounded to nearest. soft_float.c includes this
 * once for each, with Bits, Signed and FRACTION_BITS, and with NAME to tell the copies apart.
 *
 * An unpacked number is significand * 2^(exponent - BIAS - FRACTION_BITS - EXTRA_BITS), with its
 * leading 1 in the bit below the highest. Its lowest bit also stands for any that were shifted
 * out, which is all that rounding needs to know of them. */

#define WIDTH (8 * (int)sizeof(Bits))
#define EXTRA_BITS (WIDTH - 2 - FRACTION_BITS)
#define SIGN ((Bits)1 << (WIDTH - 1))
#define LEADING (SIGN >> 1)
#define ONE ((Bits)1 << FRACTION_BITS)
#define INFINITE (SIGN - ONE)
#define NOT_A_NUMBER (INFINITE | ONE / 2)
#define MOST_EXPONENT ((int)(INFINITE >> FRACTION_BITS))
#define BIAS (MOST_EXPONENT / 2)
#define MAGNITUDE(x) ((x) & ~SIGN)

INLINE Bits NAME(shift_right)(Bits x, int count) {
    if (count >= WIDTH) return x != 0;
    return x >> count | (x >> count << count != x);
}

/* Returns the significand of `x`, which is finite and not zero. */
INLINE Bits NAME(unpack)(Bits x, int *exponent) {
    Bits significand = (x & (ONE - 1)) << EXTRA_BITS;
    *exponent = MAGNITUDE(x) >> FRACTION_BITS;
    if (*exponent) return significand | LEADING;
    for (*exponent = 1; significand < LEADING; --*exponent) significand <<= 1;
    return significand;
}

/* The significand is not zero, and its leading 1 may be anywhere. */
INLINE Bits NAME(round_and_pack)(Bits sign, Bits significand, int exponent) {
    if (significand & SIGN) significand = NAME(shift_right)(significand, 1), exponent++;
    while (significand < LEADING) significand <<= 1, exponent--;
    if (exponent >= MOST_EXPONENT) return sign | INFINITE;
    if (exponent < 1) significand = NAME(shift_right)(significand, 1 - exponent), exponent = 1;
    Bits is_odd = significand >> EXTRA_BITS & 1, half = 1 << (EXTRA_BITS - 1);
    Bits rounded = (significand + half - 1 + is_odd) >> EXTRA_BITS;
    /* The leading 1, and any carry out of the rounding, add to the exponent. */
    return sign | (rounded + ((Bits)(exponent - 1) << FRACTION_BITS));
}

INLINE int NAME(are_unordered)(Bits a, Bits b) {
    return MAGNITUDE(a) > INFINITE || MAGNITUDE(b) > INFINITE;
}

/* -1, 0 or 1 as `a` is less, equal or greater. */
INLINE int NAME(compare)(Bits a, Bits b, int if_unordered) {
    if (NAME(are_unordered)(a, b)) return if_unordered;
    /* These are ordered like the numbers, and the same for both zeros. */
    Signed x = a & SIGN ? -MAGNITUDE(a) : a, y = b & SIGN ? -MAGNITUDE(b) : b;
    return x < y ? -1 : x > y;
}

INLINE Bits NAME(add)(Bits a, Bits b) {
    Bits large = MAGNITUDE(a) < MAGNITUDE(b) ? b : a, small = a ^ b ^ large;
    if (MAGNITUDE(large) > INFINITE) return NOT_A_NUMBER;
    if ((a ^ b) == SIGN) return MAGNITUDE(a) == INFINITE ? NOT_A_NUMBER : 0;
    if (MAGNITUDE(large) == INFINITE || !MAGNITUDE(small)) return large;
    int exponent, small_exponent;
    Bits x = NAME(unpack)(large, &exponent), y = NAME(unpack)(small, &small_exponent);
    y = NAME(shift_right)(y, exponent - small_exponent);
    return NAME(round_and_pack)(large & SIGN, (a ^ b) & SIGN ? x - y : x + y, exponent);
}

INLINE Bits NAME(subtract)(Bits a, Bits b) { return NAME(add)(a, b ^ SIGN); }

INLINE Bits NAME(multiply)(Bits a, Bits b) {
    Bits sign = (a ^ b) & SIGN;
    a = MAGNITUDE(a), b = MAGNITUDE(b);
    if (a >= INFINITE || b >= INFINITE)
        return NAME(are_unordered)(a, b) || !a || !b ? NOT_A_NUMBER : sign | INFINITE;
    if (!a || !b) return sign;
    int x_exponent, y_exponent;
    Bits x = NAME(unpack)(a, &x_exponent), y = NAME(unpack)(b, &y_exponent);
    /* The upper half of the product, from the products of halves. */
    enum { HALF = WIDTH / 2 };
    Bits mask = ((Bits)1 << HALF) - 1;
    Bits x_high = x >> HALF, x_low = x & mask, y_high = y >> HALF, y_low = y & mask;
    Bits low = x_low * y_low, middle = x_high * y_low + x_low * y_high + (low >> HALF);
    Bits high = x_high * y_high + (middle >> HALF), is_inexact = ((low | middle) & mask) != 0;
    return NAME(round_and_pack)(sign, high << 2 | is_inexact, x_exponent + y_exponent - BIAS);
}

INLINE Bits NAME(divide)(Bits a, Bits b) {
    Bits sign = (a ^ b) & SIGN;
    a = MAGNITUDE(a), b = MAGNITUDE(b);
    if (NAME(are_unordered)(a, b) || (a == b && (!a || a == INFINITE))) return NOT_A_NUMBER;
    if (a == INFINITE || !b) return sign | INFINITE;
    if (b == INFINITE || !a) return sign;
    int x_exponent, y_exponent;
    Bits rest = NAME(unpack)(a, &x_exponent), y = NAME(unpack)(b, &y_exponent), quotient = 0;
    for (int bit = WIDTH - 2; bit >= 0; bit--, rest <<= 1) {
        quotient <<= 1;
        if (rest >= y) rest -= y, quotient |= 1;
    }
    return NAME(round_and_pack)(sign, quotient | (rest != 0), x_exponent - y_exponent + BIAS);
}

INLINE Bits NAME(from_int)(int x) {
    Bits size = x < 0 ? -(Bits)x : (Bits)x;
    int exponent = BIAS + FRACTION_BITS + EXTRA_BITS;
    return x ? NAME(round_and_pack)(x < 0 ? SIGN : 0, size, exponent) : 0;
}

/* Cuts towards zero, and saturates. */
INLINE int NAME(to_int)(Bits a) {
    int exponent = (int)(MAGNITUDE(a) >> FRACTION_BITS) - BIAS;
    if (exponent < 0) return 0;
    if (exponent > 30) return a & SIGN ? -__INT_MAX__ - 1 : __INT_MAX__;
    int size = ((a & (ONE - 1)) | ONE) << EXTRA_BITS >> (WIDTH - 2 - exponent);
    return a & SIGN ? -size : size;
}

#undef Bits
#undef Signed
#undef FRACTION_BITS
#undef NAME
