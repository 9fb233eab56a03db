/* Gives a CPU with AVX2 the intrinsics of AVX-512, GFNI and VPCLMULQDQ, in plain C. Force it in with -include, and
 * build for Haswell. Most come from SIMDe; those that its 0.7.4 lacks are below. */
#ifndef TESTS_TARGETS_AVX512_H
#define TESTS_TARGETS_AVX512_H

#include <immintrin.h>
#include <stdint.h>

#define SIMDE_NO_INLINE /* which compiles far faster */
#define SIMDE_X86_AVX512F_ENABLE_NATIVE_ALIASES
#define SIMDE_X86_AVX512BW_ENABLE_NATIVE_ALIASES
#define SIMDE_X86_AVX512VBMI_ENABLE_NATIVE_ALIASES
#define SIMDE_X86_GFNI_ENABLE_NATIVE_ALIASES
#define SIMDE_X86_VPCLMULQDQ_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#include <simde/x86/clmul.h>
#include <simde/x86/gfni.h>

/* SIMDe 0.7.4 gives these two aliases the wrong parameters. */
#undef _mm512_madd_epi16
#undef _mm512_maskz_multishift_epi64_epi8
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#define _mm512_maskz_multishift_epi64_epi8 simde_mm512_maskz_multishift_epi64_epi8

/* Every feature is there, and no kernel lets the compiler use it. */
#define __builtin_cpu_supports(feature) 1
#define __target__(features) __unused__

union lanes512 {
    __m512i all;
    __m512 floats;
    __m256i halves[2];
    __m128i quarters[4];
    uint64_t u64[8];
    uint32_t u32[16];
    uint16_t u16[32];
    uint8_t u8[64];
};

#define LANES(member, ...) ((union lanes512){.member = __VA_ARGS__})

/* A function whose result has `expression` in each lane `i` that `keep` names, and zero in the others. */
#define ZERO_MASKED(name, lane, expression, ...) \
    __attribute__((noinline, unused)) static union lanes512 name(uint64_t keep, __VA_ARGS__) \
    { \
        union lanes512 result = {.u64 = {0}}; \
        for (unsigned i = 0; keep; i++, keep >>= 1) \
            if (keep & 1) \
                result.lane[i] = (expression); \
        return result; \
    }

/* clang-format off */
ZERO_MASKED(load8, u8, from[i], const uint8_t *from)
ZERO_MASKED(narrow32to8, u8, (uint8_t)a.u32[i], union lanes512 a)
ZERO_MASKED(narrow32to16, u16, (uint16_t)a.u32[i], union lanes512 a)
ZERO_MASKED(widen16to32, u32, a.u16[i], union lanes512 a)
ZERO_MASKED(widen16to64, u64, a.u16[i], union lanes512 a)
ZERO_MASKED(from_half, floats, _cvtsh_ss(a.u16[i]), union lanes512 a)
ZERO_MASKED(to_half, u16, _cvtss_sh(a.floats[i], _MM_FROUND_TO_NEAREST_INT), union lanes512 a)
ZERO_MASKED(left32, u32, by < 32 ? a.u32[i] << by : 0, union lanes512 a, unsigned by)
ZERO_MASKED(right32, u32, by < 32 ? a.u32[i] >> by : 0, union lanes512 a, unsigned by)
ZERO_MASKED(left64, u64, by.u64[i] < 64 ? a.u64[i] << by.u64[i] : 0, union lanes512 a, union lanes512 by)
ZERO_MASKED(right64, u64, by.u64[i] < 64 ? a.u64[i] >> by.u64[i] : 0, union lanes512 a, union lanes512 by)
ZERO_MASKED(funnel64, u64, a.u64[i] << by | b.u64[i] >> 1 >> (63 - by), union lanes512 a, union lanes512 b, unsigned by)
ZERO_MASKED(align64, u64, (i + by < 8 ? b : a).u64[(i + by) % 8], union lanes512 a, union lanes512 b, unsigned by)
ZERO_MASKED(shuffle128, u64, (i < 4 ? a : b).u64[(order >> i / 2 * 2 & 3) * 2 + i % 2], union lanes512 a,
            union lanes512 b, unsigned order)
/* clang-format on */

__attribute__((noinline, unused)) static void store8(uint8_t *to, uint64_t keep, union lanes512 a)
{
    for (unsigned i = 0; i < 64; i++)
        if (keep >> i & 1)
            to[i] = a.u8[i];
}

/* The compiler's header has these as macros. */
#undef _mm512_cmpunord_ps_mask
#undef _mm512_maskz_alignr_epi64
#undef _mm512_maskz_cvtps_ph
#undef _mm512_maskz_shuffle_i64x2
#undef _mm512_maskz_slli_epi32
#undef _mm512_maskz_srli_epi32
#undef _mm512_shldi_epi64

#define _mm512_cmpunord_ps_mask(a, b) simde_mm512_cmp_ps_mask(a, b, SIMDE_CMP_UNORD_Q)
#define _mm512_mask_storeu_epi8(to, keep, a) store8(to, keep, LANES(all, a))
#define _mm512_maskz_alignr_epi64(keep, a, b, by) align64(keep, LANES(all, a), LANES(all, b), (by)&7).all
#define _mm512_maskz_cvtepi32_epi16(keep, a) narrow32to16(keep, LANES(all, a)).halves[0]
#define _mm512_maskz_cvtepi32_epi8(keep, a) narrow32to8(keep, LANES(all, a)).quarters[0]
#define _mm512_maskz_cvtepu16_epi32(keep, a) widen16to32(keep, LANES(halves, {a})).all
#define _mm512_maskz_cvtepu16_epi64(keep, a) widen16to64(keep, LANES(quarters, {a})).all
#define _mm512_maskz_cvtph_ps(keep, a) from_half(keep, LANES(halves, {a})).floats
#define _mm512_maskz_cvtps_ph(keep, a, rounding) \
    ({ \
        _Static_assert((rounding) == _MM_FROUND_TO_NEAREST_INT, "to_half() knows no other rounding"); \
        to_half(keep, LANES(floats, a)).halves[0]; \
    })
#define _mm512_maskz_loadu_epi8(keep, from) load8(keep, from).all
#define _mm512_maskz_shuffle_i64x2(keep, a, b, order) shuffle128(keep, LANES(all, a), LANES(all, b), order).all
#define _mm512_maskz_slli_epi32(keep, a, by) left32(keep, LANES(all, a), by).all
#define _mm512_maskz_sllv_epi64(keep, a, by) left64(keep, LANES(all, a), LANES(all, by)).all
#define _mm512_maskz_srli_epi32(keep, a, by) right32(keep, LANES(all, a), by).all
#define _mm512_maskz_srlv_epi64(keep, a, by) right64(keep, LANES(all, a), LANES(all, by)).all
#define _mm512_shldi_epi64(a, b, by) funnel64(0xff, LANES(all, a), LANES(all, b), (by)&63).all
#define _mm512_zextsi128_si512(a) LANES(quarters, {a}).all

#endif
