"""The names of WebAssembly's instructions, in runs of consecutive opcodes."""

import re
from itertools import product

_COMPARE = "eq,ne,lt_s,lt_u,gt_s,gt_u,le_s,le_u,ge_s,ge_u"
_ORDER = "eq,ne,lt,gt,le,ge"
_INTEGER = "clz,ctz,popcnt,add,sub,mul,div_s,div_u,rem_s,rem_u,and,or,xor,shl,shr_s,shr_u,rotl,rotr"
_FLOAT = "abs,neg,ceil,floor,trunc,nearest,sqrt,add,sub,mul,div,min,max,copysign"
_NARROW = "shl,shr_s,shr_u,add,add_sat_s,add_sat_u,sub,sub_sat_s,sub_sat_u"
_LANEWISE = "sqrt,add,sub,mul,div,min,max,pmin,pmax"

_PLAIN = {
    0x00: "unreachable nop block loop if else",
    0x0B: "end br br_if br_table return call",
    0x1A: "drop select",
    0x20: "local.{get,set,tee} global.{get,set}",
    0x28: "{i32,i64,f32,f64}.load i32.load{8,16}_{s,u} i64.load{8,16,32}_{s,u}",
    0x36: "{i32,i64,f32,f64}.store i32.store{8,16} i64.store{8,16,32}",
    0x41: "{i32,i64,f32,f64}.const",
    0x45: f"{{i32,i64}}.{{eqz,{_COMPARE}}} {{f32,f64}}.{{{_ORDER}}}",
    0x67: f"{{i32,i64}}.{{{_INTEGER}}} {{f32,f64}}.{{{_FLOAT}}}",
    0xA7: "i32.wrap_i64 i32.trunc_{f32,f64}_{s,u} i64.extend_i32_{s,u} i64.trunc_{f32,f64}_{s,u}",
    0xB2: "f32.convert_{i32,i64}_{s,u} f32.demote_f64 f64.convert_{i32,i64}_{s,u} f64.promote_f32",
    0xBC: "i32.reinterpret_f32 i64.reinterpret_f64 f32.reinterpret_i32 f64.reinterpret_i64",
    0xC0: "i32.extend{8,16}_s i64.extend{8,16,32}_s",
}
_SATURATING = {0x00: "{i32,i64}.trunc_sat_{f32,f64}_{s,u}"}
_VECTOR = {
    0x00: "v128.load v128.load{8x8,16x4,32x2}_{s,u} v128.load{8,16,32,64}_splat v128.store",
    0x0C: "v128.const i8x16.{shuffle,swizzle} {i8x16,i16x8,i32x4,i64x2,f32x4,f64x2}.splat",
    0x15: "{i8x16,i16x8}.{extract_lane_s,extract_lane_u,replace_lane}",
    0x1B: "{i32x4,i64x2,f32x4,f64x2}.{extract,replace}_lane",
    0x23: f"{{i8x16,i16x8,i32x4}}.{{{_COMPARE}}} {{f32x4,f64x2}}.{{{_ORDER}}}",
    0x4D: "v128.{not,and,andnot,or,xor,bitselect,any_true} v128.{load,store}{8,16,32,64}_lane",
    0x5C: "v128.load{32,64}_zero f32x4.demote_f64x2_zero f64x2.promote_low_f32x4",
    0x60: "i8x16.{abs,neg,popcnt,all_true,bitmask} i8x16.narrow_i16x8_{s,u}",
    0x67: f"f32x4.{{ceil,floor,trunc,nearest}} i8x16.{{{_NARROW}}} f64x2.{{ceil,floor}}",
    0x76: "i8x16.{min,max}_{s,u} f64x2.trunc i8x16.avgr_u",
    0x7C: "i16x8.extadd_pairwise_i8x16_{s,u} i32x4.extadd_pairwise_i16x8_{s,u}",
    0x80: "i16x8.{abs,neg,q15mulr_sat_s,all_true,bitmask} i16x8.narrow_i32x4_{s,u}",
    0x87: "i16x8.extend_{low,high}_i8x16_s i16x8.extend_{low,high}_i8x16_u",
    0x8B: f"i16x8.{{{_NARROW}}} f64x2.nearest i16x8.mul i16x8.{{min,max}}_{{s,u}}",
    0x9B: "i16x8.avgr_u i16x8.extmul_{low,high}_i8x16_s i16x8.extmul_{low,high}_i8x16_u",
    0xA0: "i32x4.{abs,neg}",
    0xA3: "i32x4.{all_true,bitmask}",
    0xA7: "i32x4.extend_{low_i16x8_s,high_i16x8_s,low_i16x8_u,high_i16x8_u}",
    0xAB: "i32x4.{shl,shr_s,shr_u,add}",
    0xB1: "i32x4.sub",
    0xB5: "i32x4.{mul,min_s,min_u,max_s,max_u,dot_i16x8_s}",
    0xBC: "i32x4.extmul_{low,high}_i16x8_s i32x4.extmul_{low,high}_i16x8_u",
    0xC0: "i64x2.{abs,neg}",
    0xC3: "i64x2.{all_true,bitmask}",
    0xC7: "i64x2.extend_{low_i32x4_s,high_i32x4_s,low_i32x4_u,high_i32x4_u}",
    0xCB: "i64x2.{shl,shr_s,shr_u,add}",
    0xD1: "i64x2.sub",
    0xD5: "i64x2.{mul,eq,ne,lt_s,gt_s,le_s,ge_s}",
    0xDC: "i64x2.extmul_{low,high}_i32x4_s i64x2.extmul_{low,high}_i32x4_u",
    0xE0: "f32x4.{abs,neg}",
    0xE3: f"f32x4.{{{_LANEWISE}}} f64x2.{{abs,neg}}",
    0xEF: f"f64x2.{{{_LANEWISE}}} i32x4.trunc_sat_f32x4_{{s,u}} f32x4.convert_i32x4_{{s,u}}",
    0xFC: "i32x4.trunc_sat_f64x2_{s,u}_zero f64x2.convert_low_i32x4_{s,u}",
    0x105: "{f32x4,f64x2}.relaxed_{madd,nmadd} {i8x16,i16x8,i32x4,i64x2}.relaxed_laneselect",
    0x10D: "{f32x4,f64x2}.relaxed_{min,max} i16x8.relaxed_q15mulr_s",
    0x112: "i16x8.relaxed_dot_i8x16_i7x16_s i32x4.relaxed_dot_i8x16_i7x16_add_s",
}


def _expand(run: str) -> list[str]:
    """Braces expand as in a shell."""
    words = ([part.split(",") for part in re.split("[{}]", word)] for word in run.split())
    return ["".join(parts) for word in words for parts in product(*word)]


PREFIXES = (0xFC, 0xFD)
NAMES = {
    (prefix, opcode): name
    for prefix, runs in zip((None, *PREFIXES), (_PLAIN, _SATURATING, _VECTOR), strict=True)
    for first, run in runs.items()
    for opcode, name in enumerate(_expand(run), first)
}
