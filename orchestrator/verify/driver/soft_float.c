/* The helpers that target/helpers.py lets a library call, under Arm's names or under GCC's.
 * Zig's compiler-rt has them too, but takes seconds and hundreds of megabytes to compile, and its
 * division is a bit off for subnormal results. */
typedef __UINT32_TYPE__ Single;
typedef __UINT64_TYPE__ Double;

#define INLINE static inline __attribute__((always_inline))

#define INTEGER_HELPER
#include "integer_helpers.h"

#define Bits Single
#define Signed __INT32_TYPE__
#define FRACTION_BITS 23
#define NAME(name) name##_f32
#include "float_format.h"

#define Bits Double
#define Signed __INT64_TYPE__
#define FRACTION_BITS 52
#define NAME(name) name##_f64
#include "float_format.h"

#define INFINITE_F32 0x7f800000u
#define INFINITE_F64 0x7ff0000000000000ull
enum { BIAS_DIFFERENCE = 1023 - 127 };

static Double widen(Single x) {
    Double sign = (Double)(x >> 31) << 63;
    Single size = x << 1 >> 1;
    if (size > INFINITE_F32) return INFINITE_F64 | 1ull << 51;
    if (size == INFINITE_F32) return sign | INFINITE_F64;
    if (!size) return sign;
    int exponent;
    Double significand = (Double)unpack_f32(x, &exponent) << 32;
    return round_and_pack_f64(sign, significand, exponent + BIAS_DIFFERENCE);
}

static Single narrow(Double x) {
    Single sign = (Single)(x >> 63) << 31;
    Double size = x << 1 >> 1;
    if (size > INFINITE_F64) return INFINITE_F32 | 1 << 22;
    if (!size) return sign;
    int exponent;
    Single significand = shift_right_f64(unpack_f64(x, &exponent), 32);
    return round_and_pack_f32(sign, significand, exponent - BIAS_DIFFERENCE);
}

#ifdef __arm__

/* Arm's helpers take floats in integer registers, whatever the ABI. */
#define ARM_HELPERS(letter, Bits, type)                                                   \
    Bits __aeabi_##letter##add(Bits a, Bits b) { return add_##type(a, b); }               \
    Bits __aeabi_##letter##sub(Bits a, Bits b) { return subtract_##type(a, b); }          \
    Bits __aeabi_##letter##mul(Bits a, Bits b) { return multiply_##type(a, b); }          \
    Bits __aeabi_##letter##div(Bits a, Bits b) { return divide_##type(a, b); }            \
    int __aeabi_##letter##cmpun(Bits a, Bits b) { return are_unordered_##type(a, b); }    \
    int __aeabi_##letter##cmpeq(Bits a, Bits b) { return compare_##type(a, b, 1) == 0; }  \
    int __aeabi_##letter##cmplt(Bits a, Bits b) { return compare_##type(a, b, 1) < 0; }   \
    int __aeabi_##letter##cmple(Bits a, Bits b) { return compare_##type(a, b, 1) <= 0; }  \
    int __aeabi_##letter##cmpge(Bits a, Bits b) { return compare_##type(a, b, -1) >= 0; } \
    int __aeabi_##letter##cmpgt(Bits a, Bits b) { return compare_##type(a, b, -1) > 0; }  \
    int __aeabi_##letter##2iz(Bits a) { return to_int_##type(a); }                        \
    Bits __aeabi_i2##letter(int a) { return from_int_##type(a); }

ARM_HELPERS(f, Single, f32)
ARM_HELPERS(d, Double, f64)
Double __aeabi_f2d(Single a) { return widen(a); }
Single __aeabi_d2f(Double a) { return narrow(a); }

#else

/* GCC's helpers follow the ABI, which may pass an f32 in a floating-point register. A comparison's
 * result is compared with 0 in the same way, and that must be false for a NaN. */
#define RECAST(From, To, x) (((union { From from; To to; }){x}).to)
#define BITS(x) _Generic(x, float: RECAST(float, Single, x), double: RECAST(double, Double, x))
#define GCC_ARITHMETIC(name, Float, Bits, function) \
    Float name(Float a, Float b) { return RECAST(Bits, Float, function(BITS(a), BITS(b))); }
#define GCC_COMPARISON(name, Float, type, if_unordered) \
    long name(Float a, Float b) { return compare_##type(BITS(a), BITS(b), if_unordered); }
#define GCC_HELPERS(mode, Float, Bits, type)                                                   \
    GCC_ARITHMETIC(__add##mode##3, Float, Bits, add_##type)                                    \
    GCC_ARITHMETIC(__sub##mode##3, Float, Bits, subtract_##type)                               \
    GCC_ARITHMETIC(__mul##mode##3, Float, Bits, multiply_##type)                               \
    GCC_ARITHMETIC(__div##mode##3, Float, Bits, divide_##type)                                 \
    GCC_COMPARISON(__eq##mode##2, Float, type, 1)                                              \
    GCC_COMPARISON(__ne##mode##2, Float, type, 1)                                              \
    GCC_COMPARISON(__lt##mode##2, Float, type, 1)                                              \
    GCC_COMPARISON(__le##mode##2, Float, type, 1)                                              \
    GCC_COMPARISON(__ge##mode##2, Float, type, -1)                                             \
    GCC_COMPARISON(__gt##mode##2, Float, type, -1)                                             \
    long __unord##mode##2(Float a, Float b) { return are_unordered_##type(BITS(a), BITS(b)); } \
    int __fix##mode##si(Float a) { return to_int_##type(BITS(a)); }                            \
    Float __floatsi##mode(int a) { return RECAST(Bits, Float, from_int_##type(a)); }

GCC_HELPERS(sf, float, Single, f32)
GCC_HELPERS(df, double, Double, f64)
double __extendsfdf2(float a) { return RECAST(Double, double, widen(BITS(a))); }
float __truncdfsf2(double a) { return RECAST(Single, float, narrow(BITS(a))); }

#endif
