/* The f64 helpers that a library for a Cortex-M may call, rounded to nearest as IEEE 754 says.
 * Zig's compiler-rt has them too, but takes seconds and hundreds of megabytes to compile, and its
 * division is a bit off for subnormal results. */
typedef __UINT32_TYPE__ Half;
typedef __UINT64_TYPE__ Bits;

#define SIGN (1ull << 63)
#define ONE (1ull << 52)
#define INFINITE (0x7ffull << 52)
#define NOT_A_NUMBER (INFINITE | ONE / 2)
enum { BIAS = 1023, EXTRA_BITS = 10 };

/* significand * 2^(exponent - BIAS - 52 - EXTRA_BITS). The lowest bit also stands for any that
 * were shifted out, which is all that rounding needs to know of them. */
typedef struct { Bits significand; int exponent; } Wide;

static Bits magnitude(Bits x) { return x & ~SIGN; }

static Bits shift_right(Bits x, int count) {
    if (count >= 64) return x != 0;
    return x >> count | (x >> count << count != x);
}

/* Puts the leading 1 in bit 62. */
static Wide normalise(Bits significand, int exponent) {
    int excess = 1 - __builtin_clzll(significand);
    significand = excess > 0 ? shift_right(significand, excess) : significand << -excess;
    return (Wide){significand, exponent + excess};
}

/* `x` is finite and not zero. */
static Wide unpack(Bits x) {
    int exponent = magnitude(x) >> 52;
    Bits fraction = x & (ONE - 1);
    return normalise((exponent ? fraction | ONE : fraction) << EXTRA_BITS, exponent ? exponent : 1);
}

static Bits round_and_pack(Bits sign, Bits significand, int exponent) {
    Wide x = normalise(significand, exponent);
    if (x.exponent >= 0x7ff) return sign | INFINITE;
    if (x.exponent < 1) x = (Wide){shift_right(x.significand, 1 - x.exponent), 1};
    Bits is_odd = x.significand >> EXTRA_BITS & 1, half = 1 << (EXTRA_BITS - 1);
    Bits rounded = (x.significand + half - 1 + is_odd) >> EXTRA_BITS;
    /* The leading 1, and any carry out of the rounding, add to the exponent. */
    return sign | (rounded + ((Bits)(x.exponent - 1) << 52));
}

int __aeabi_dcmpun(Bits a, Bits b) { return magnitude(a) > INFINITE || magnitude(b) > INFINITE; }

/* An integer that is ordered like the number, and the same for both zeros. */
static __INT64_TYPE__ rank(Bits x) { return x & SIGN ? -magnitude(x) : x; }

int __aeabi_dcmpeq(Bits a, Bits b) { return !__aeabi_dcmpun(a, b) && rank(a) == rank(b); }
int __aeabi_dcmplt(Bits a, Bits b) { return !__aeabi_dcmpun(a, b) && rank(a) < rank(b); }
int __aeabi_dcmple(Bits a, Bits b) { return !__aeabi_dcmpun(a, b) && rank(a) <= rank(b); }
int __aeabi_dcmpgt(Bits a, Bits b) { return __aeabi_dcmplt(b, a); }
int __aeabi_dcmpge(Bits a, Bits b) { return __aeabi_dcmple(b, a); }

Bits __aeabi_dadd(Bits a, Bits b) {
    if (__aeabi_dcmpun(a, b)) return NOT_A_NUMBER;
    Bits large = magnitude(a) < magnitude(b) ? b : a, small = large == a ? b : a;
    if ((a ^ b) == SIGN) return magnitude(a) == INFINITE ? NOT_A_NUMBER : 0;
    if (magnitude(large) == INFINITE || !magnitude(small)) return large;
    Wide x = unpack(large), y = unpack(small);
    Bits aligned = shift_right(y.significand, x.exponent - y.exponent);
    Bits sum = (a ^ b) & SIGN ? x.significand - aligned : x.significand + aligned;
    return round_and_pack(large & SIGN, sum, x.exponent);
}

Bits __aeabi_dsub(Bits a, Bits b) { return __aeabi_dadd(a, b ^ SIGN); }

Bits __aeabi_dmul(Bits a, Bits b) {
    Bits sign = (a ^ b) & SIGN;
    int has_zero = !magnitude(a) || !magnitude(b);
    int has_infinity = magnitude(a) == INFINITE || magnitude(b) == INFINITE;
    if (__aeabi_dcmpun(a, b) || (has_zero && has_infinity)) return NOT_A_NUMBER;
    if (has_zero || has_infinity) return has_zero ? sign : sign | INFINITE;
    Wide x = unpack(a), y = unpack(b);
    /* The upper 64 bits of the product, from the products of halves. */
    Bits x_high = x.significand >> 32, x_low = (Half)x.significand;
    Bits y_high = y.significand >> 32, y_low = (Half)y.significand;
    Bits low = x_low * y_low, middle = x_high * y_low + x_low * y_high + (low >> 32);
    Bits high = x_high * y_high + (middle >> 32);
    int is_inexact = (Half)low || (Half)middle;
    return round_and_pack(sign, high | is_inexact, x.exponent + y.exponent - BIAS + 2);
}

Bits __aeabi_ddiv(Bits a, Bits b) {
    Bits sign = (a ^ b) & SIGN;
    a = magnitude(a), b = magnitude(b);
    if (__aeabi_dcmpun(a, b) || (a == b && (!a || a == INFINITE))) return NOT_A_NUMBER;
    if (a == INFINITE || !b) return sign | INFINITE;
    if (b == INFINITE || !a) return sign;
    Wide x = unpack(a), y = unpack(b);
    Bits quotient = 0, rest = x.significand;
    for (int bit = 62; bit >= 0; bit--, rest <<= 1) {
        quotient <<= 1;
        if (rest >= y.significand) rest -= y.significand, quotient |= 1;
    }
    return round_and_pack(sign, quotient | (rest != 0), x.exponent - y.exponent + BIAS);
}

Bits __aeabi_i2d(int x) {
    Bits size = x < 0 ? -(Bits)x : (Bits)x;
    return x ? round_and_pack(x < 0 ? SIGN : 0, size, BIAS + 52 + EXTRA_BITS) : 0;
}

/* `a` is within the range of an int. */
int __aeabi_d2iz(Bits a) {
    int exponent = (int)(magnitude(a) >> 52) - BIAS;
    Half size = exponent < 0 ? 0 : ((a & (ONE - 1)) | ONE) >> (52 - exponent);
    return a & SIGN ? -size : size;
}

enum { FLOAT_BIAS = 127, FLOAT_ONE = 1 << 23, FLOAT_INFINITE = 0xff << 23 };

Bits __aeabi_f2d(Half x) {
    Bits sign = (Bits)(x >> 31) << 63, fraction = x & (FLOAT_ONE - 1);
    int exponent = x >> 23 & 0xff;
    if (exponent == 0xff) return fraction ? NOT_A_NUMBER : sign | INFINITE;
    if (!exponent && !fraction) return sign;
    Bits significand = (exponent ? fraction | FLOAT_ONE : fraction) << (52 - 23 + EXTRA_BITS);
    return round_and_pack(sign, significand, (exponent ? exponent : 1) - FLOAT_BIAS + BIAS);
}

Half __aeabi_d2f(Bits a) {
    Half sign = (Half)(a >> 63) << 31;
    if (magnitude(a) > INFINITE) return FLOAT_INFINITE | FLOAT_ONE / 2;
    if (!magnitude(a)) return sign;
    Wide x = unpack(a);
    int exponent = x.exponent - BIAS + FLOAT_BIAS, dropped = 52 - 23 + EXTRA_BITS;
    if (exponent >= 0xff) return sign | FLOAT_INFINITE;
    if (exponent < 1) x.significand = shift_right(x.significand, 1 - exponent), exponent = 1;
    Bits is_odd = x.significand >> dropped & 1, half = 1ull << (dropped - 1);
    return sign | (((x.significand + half - 1 + is_odd) >> dropped) + ((Half)(exponent - 1) << 23));
}
