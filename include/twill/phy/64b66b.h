/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/phy/64b66b.h 0.2: the 64b/66b line code of IEEE 802.3 Clauses 49 and 82.
 *
 * A block is a 2-bit sync header and a 64-bit payload; bit 0 of each goes first. Bulk calls keep the two in parallel
 * arrays. The scrambler is the self-synchronising LFSR 1 + x^39 + x^58, and packing is the gearbox. Every stage can be
 * called alone; a failed init leaves its struct as it was, so a fresh one must not be used.
 *
 * frames -> framer  -> blocks -> tx (scramble, pack) -> line -> rx (unpack, lock, descramble) -> deframer -> frames
 * words  -> encoder ->                                                                        -> decoder  -> words
 *
 *     struct twill_64b66b_config config = twill_64b66b_config_10g();
 *     struct twill_64b66b_framer framer;
 *     struct twill_64b66b_tx tx;
 *     struct twill_64b66b_rx rx;
 *     struct twill_64b66b_deframer deframer;
 *     uint8_t longest_frame[1522];
 *     if (twill_64b66b_framer_init(&framer, config) || twill_64b66b_tx_init(&tx, config) ||
 *         twill_64b66b_rx_init(&rx, config) ||
 *         twill_64b66b_deframer_init(&deframer, longest_frame, sizeof longest_frame, config))
 *         return 1;
 *
 *     uint8_t line[TWILL_64B66B_LINE_BYTES(100)], headers[TWILL_64B66B_LINE_BLOCKS(sizeof line)];
 *     uint64_t payloads[sizeof headers];
 *     twill_64b66b_idle(headers, payloads, 100);                  // the receiver locks on the first 64
 *     twill_64b66b_framer_start(&framer, "hello", 5);
 *     twill_64b66b_framer_blocks(&framer, headers + 80, payloads + 80, 20);
 *     size_t bytes = twill_64b66b_tx_blocks(&tx, line, headers, payloads, 100);
 *
 *     struct twill_64b66b_frame frame;
 *     size_t count = twill_64b66b_rx_blocks(&rx, headers, payloads, line, bytes), next = 0;
 *     bool arrived = twill_64b66b_deframe(&deframer, &frame, headers, payloads, count, &next);
 *     assert(arrived && frame.status == TWILL_64B66B_FRAME_GOOD && memcmp(frame.data, "hello", 5) == 0);
 *
 * The Clause 49 blocks and the scrambler match outside vectors. The state machines follow other implementations. From
 * memory of the standard: Clause 82's ordered set and its three control codes, Local Fault without lock, ignored pad
 * bits, and the 25G hi-BER window. Low-power idle passes as a control character; its state machines are left out.
 *
 * Needs: nothing. Threads: one per struct. Knobs: TWILL_API, TWILL_ASSERT, TWILL_SIMD, TWILL_CPU_HAS.
 */
#ifndef TWILL_PHY_64B66B_H
#define TWILL_PHY_64B66B_H 200
#define TWILL_64B66B_RELEASE 200

/* shared: base */
#if defined(__KERNEL__) && defined(__linux__)
#include <linux/types.h>
#else
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#endif
#ifndef TWILL_API
#ifdef __CUDACC__
#define TWILL_API static inline __host__ __device__ __attribute__((__unused__))
#else
#define TWILL_API static inline __attribute__((__unused__))
#endif
#endif
#ifndef TWILL_ASSERT
#define TWILL_ASSERT(condition) ((void)0)
#endif
/* end shared */

/* Headers as integers. The standard prints them in wire order, 01 and 10. The other two values are invalid. */
#define TWILL_64B66B_HEADER_DATA 2
#define TWILL_64B66B_HEADER_CONTROL 1

/* Control characters of the media-independent interface (XGMII and its wider kin). */
#define TWILL_64B66B_IDLE 0x07
#define TWILL_64B66B_START 0xfb
#define TWILL_64B66B_TERMINATE 0xfd
#define TWILL_64B66B_ERROR 0xfe
#define TWILL_64B66B_SEQUENCE 0x9c

/* Room for the line bytes of so many blocks, for the blocks in so many line bytes, and for one frame with its gap. */
#define TWILL_64B66B_LINE_BYTES(blocks) ((blocks)*8 + ((blocks) + 3) / 4)
#define TWILL_64B66B_LINE_BLOCKS(bytes) (((bytes) / 33 + 1) * 4)
#define TWILL_64B66B_FRAME_BLOCKS(frame_bytes, gap_bytes) (((frame_bytes) + (gap_bytes)) / 8 + 2)

enum twill_64b66b_error {
    TWILL_64B66B_OK = 0,
    TWILL_64B66B_ERR_CLAUSE = 1,
    TWILL_64B66B_ERR_SEED = 2,
    TWILL_64B66B_ERR_BER = 3,
    TWILL_64B66B_ERR_GAP = 4
};

enum twill_64b66b_clause {
    TWILL_64B66B_CLAUSE_49 = 0, /* 10G and 25G: 15 block types; lock is lost at 16 bad headers of 64 */
    TWILL_64B66B_CLAUSE_82 = 1  /* 40G and up: 11 block types; lock is lost at 65 bad headers of 1024 */
};

/* What the sequence machines see in a word or block: the standard's C, S, T, D and E. */
enum twill_64b66b_class {
    TWILL_64B66B_CLASS_CONTROL = 0,
    TWILL_64B66B_CLASS_START = 1,
    TWILL_64B66B_CLASS_TERMINATE = 2,
    TWILL_64B66B_CLASS_DATA = 3,
    TWILL_64B66B_CLASS_ERROR = 4
};

struct twill_64b66b_config {
    enum twill_64b66b_clause clause;
    uint64_t scrambler_seed;    /* see twill_64b66b_scramble() */
    uint32_t ber_window_blocks; /* hi-BER is ber_bad_headers within one such window; 0 turns the monitor off */
    uint32_t ber_bad_headers;
    uint32_t gap_bytes;     /* between frames, the terminate character included: 1 to 65535 */
    uint32_t deficit_bytes; /* by how much gaps may fall behind that, to be made up later: 0 to 7 */
};

/* Eight characters. Lane 0 is the low byte of `data`; bit i of `control` marks lane i as a control character. */
struct twill_64b66b_word {
    uint64_t data;
    uint8_t control;
};

struct twill_64b66b_block {
    uint64_t payload;
    uint8_t header;
};

enum twill_64b66b_frame_status {
    TWILL_64B66B_FRAME_GOOD = 0,    /* well delimited; its check sequence is the caller's to test */
    TWILL_64B66B_FRAME_BAD = 1,     /* cut short by a block that is invalid or out of sequence */
    TWILL_64B66B_FRAME_TOO_LONG = 2 /* cut to the size of the buffer */
};

struct twill_64b66b_frame {
    const uint8_t *data; /* in the deframer's buffer, until its next call */
    size_t bytes;
    enum twill_64b66b_frame_status status;
};

struct twill_64b66b_coder_counters {
    uint64_t errored_blocks; /* replaced by the error block or word */
};

struct twill_64b66b_deframer_counters {
    uint64_t good_frames, bad_frames, too_long_frames;
    uint64_t errored_blocks;
    uint64_t local_faults, remote_faults; /* blocks that open with that ordered set */
};

struct twill_64b66b_lock_counters {
    uint64_t slips, losses;
};

struct twill_64b66b_ber_counters {
    uint64_t bad_headers, alarms; /* an alarm is a rise of hi-BER */
};

/* In all of these, the fields that end in _ are private. */
struct twill_64b66b_encoder {
    struct twill_64b66b_coder_counters counters;
    enum twill_64b66b_clause clause_;
    enum twill_64b66b_class state_;
    bool passes_ctlos_;
};

struct twill_64b66b_decoder {
    struct twill_64b66b_coder_counters counters;
    struct twill_64b66b_word held_;
    enum twill_64b66b_clause clause_;
    enum twill_64b66b_class state_;
    bool passes_ctlos_;
};

struct twill_64b66b_framer {
    const uint8_t *data_;
    size_t frame_bytes_, bytes_left_;
    uint32_t idles_left_, deficit_, gap_bytes_, deficit_limit_;
    bool start_due_, terminate_due_;
};

struct twill_64b66b_deframer {
    struct twill_64b66b_deframer_counters counters;
    uint8_t *buffer_;
    size_t capacity_, bytes_;
    enum twill_64b66b_clause clause_;
    enum twill_64b66b_class state_;
    unsigned preamble_left_;
    bool in_frame_, overflowed_;
};

struct twill_64b66b_lock {
    struct twill_64b66b_lock_counters counters;
    bool locked;
    uint32_t seen_, bad_, window_, bad_limit_;
};

struct twill_64b66b_ber {
    struct twill_64b66b_ber_counters counters;
    bool high;
    uint32_t seen_, bad_, window_, bad_limit_;
};

struct twill_64b66b_tx {
    uint64_t scrambler_;
    uint8_t held_, held_bits_;
};

struct twill_64b66b_rx {
    struct twill_64b66b_lock lock;
    struct twill_64b66b_ber ber;
    uint64_t descrambler_;
    enum twill_64b66b_clause clause_;
    uint8_t held_[10], held_bytes_, first_bit_;
};

/* Presets: the seed is all ones and the gap 12 bytes, as a minimum under Clause 49 and as a mean under Clause 82. */
TWILL_API struct twill_64b66b_config twill_64b66b_config_10g(void);
TWILL_API struct twill_64b66b_config twill_64b66b_config_25g(void);
TWILL_API struct twill_64b66b_config twill_64b66b_config_40g(void); /* and every faster rate */
TWILL_API const char *twill_64b66b_strerror(enum twill_64b66b_error error);

/* One word or block, with no regard to sequence. For CLASS_ERROR the result is the error block or eight ERRORs. */
TWILL_API enum twill_64b66b_class twill_64b66b_encode(enum twill_64b66b_clause clause, struct twill_64b66b_block *block,
                                                      struct twill_64b66b_word word);
TWILL_API enum twill_64b66b_class twill_64b66b_decode(enum twill_64b66b_clause clause, struct twill_64b66b_word *word,
                                                      struct twill_64b66b_block block);

/* The transmit sequence machine: a word that is invalid or out of sequence becomes the error block. In the bulk calls
 * of encoder and decoder, the output arrays may be the input arrays. */
TWILL_API enum twill_64b66b_error twill_64b66b_encoder_init(struct twill_64b66b_encoder *encoder,
                                                            struct twill_64b66b_config config);
TWILL_API struct twill_64b66b_block twill_64b66b_encoder_step(struct twill_64b66b_encoder *encoder,
                                                              struct twill_64b66b_word word);
TWILL_API void twill_64b66b_encoder_bulk(struct twill_64b66b_encoder *encoder, uint8_t *headers, uint64_t *payloads,
                                         const uint8_t *controls, const uint64_t *data, size_t count);

/* The receive sequence machine. A terminate counts only if control or a start follows, so the output runs one block
 * behind the input. The first word out is Local Fault. */
TWILL_API enum twill_64b66b_error twill_64b66b_decoder_init(struct twill_64b66b_decoder *decoder,
                                                            struct twill_64b66b_config config);
TWILL_API struct twill_64b66b_word twill_64b66b_decoder_step(struct twill_64b66b_decoder *decoder,
                                                             struct twill_64b66b_block block);
TWILL_API void twill_64b66b_decoder_bulk(struct twill_64b66b_decoder *decoder, uint8_t *controls, uint64_t *data,
                                         const uint8_t *headers, const uint64_t *payloads, size_t count);

/* Frames straight to blocks: a start in lane 0 with the preamble, the bytes as they are (no padding, no check
 * sequence), a terminate and the gap. `start` returns false while blocks of the last frame are still due; the frame
 * must stay in place until then. `blocks` writes up to `capacity` of them and returns how many. */
TWILL_API enum twill_64b66b_error twill_64b66b_framer_init(struct twill_64b66b_framer *framer,
                                                           struct twill_64b66b_config config);
TWILL_API bool twill_64b66b_framer_start(struct twill_64b66b_framer *framer, const void *frame, size_t frame_bytes);
TWILL_API size_t twill_64b66b_framer_blocks(struct twill_64b66b_framer *framer, uint8_t *headers, uint64_t *payloads,
                                            size_t capacity);
TWILL_API bool twill_64b66b_framer_busy(const struct twill_64b66b_framer *framer);

/* Ultra Ethernet's control ordered sets (CtlOS), in which link/replay.h sends its messages: control blocks of type 0x4b
 * with the O code 6, which may stand inside a frame. As a word, one has 0x5c in place of the type, and a `control`
 * of 1. Clauses 49 and 82 make them errors, until an encoder or decoder is told, after its init, to pass them. With a
 * framer, put one between the blocks of two calls, when it may stand there: between frames, or 256 bytes or more into
 * one. Before a deframer, remove them: that closes the gaps, returns the number of blocks left, and stores the sets'
 * payloads in `sets`, which has room for `count`. */
TWILL_API void twill_64b66b_encoder_pass_ctlos(struct twill_64b66b_encoder *encoder);
TWILL_API void twill_64b66b_decoder_pass_ctlos(struct twill_64b66b_decoder *decoder);
TWILL_API bool twill_64b66b_framer_allows_ctlos(const struct twill_64b66b_framer *framer);
TWILL_API size_t twill_64b66b_remove_ctlos(uint8_t *headers, uint64_t *payloads, size_t count, uint64_t *sets);

/* Fill with idle blocks, or with the Local Fault blocks that stand for a link that is down. */
TWILL_API void twill_64b66b_idle(uint8_t *headers, uint64_t *payloads, size_t count);
TWILL_API void twill_64b66b_local_fault(enum twill_64b66b_clause clause, uint8_t *headers, uint64_t *payloads,
                                        size_t count);

/* Blocks straight to frames, under the receive sequence machine. Reads from block `*next` on and advances it. Returns
 * true with a frame, less its preamble, or false when all `count` blocks are read. A good frame comes out on the block
 * after its terminate. A frame whose start is lost shows only in `errored_blocks`. */
TWILL_API enum twill_64b66b_error twill_64b66b_deframer_init(struct twill_64b66b_deframer *deframer, void *buffer,
                                                             size_t buffer_bytes, struct twill_64b66b_config config);
TWILL_API bool twill_64b66b_deframe(struct twill_64b66b_deframer *deframer, struct twill_64b66b_frame *frame,
                                    const uint8_t *headers, const uint64_t *payloads, size_t count, size_t *next);

/* The scrambler 1 + x^39 + x^58. `*state` is the last 58 line bits, the newest (the standard's S0) in bit 57; a
 * descrambler is right after 58 bits from any state. `out` may be `in`. The `bits` forms take a packed stream, as
 * Clause 119 needs for 257-bit groups, and clear the unused bits of its last byte. */
TWILL_API uint64_t twill_64b66b_scramble(uint64_t *state, uint64_t payload);
TWILL_API uint64_t twill_64b66b_descramble(uint64_t *state, uint64_t payload);
TWILL_API void twill_64b66b_scramble_bulk(uint64_t *state, uint64_t *out, const uint64_t *in, size_t count);
TWILL_API void twill_64b66b_descramble_bulk(uint64_t *state, uint64_t *out, const uint64_t *in, size_t count);
TWILL_API void twill_64b66b_scramble_bits(uint64_t *state, uint8_t *out, const uint8_t *in, size_t bits);
TWILL_API void twill_64b66b_descramble_bits(uint64_t *state, uint8_t *out, const uint8_t *in, size_t bits);

/* The gearbox: `count` blocks end to end, from bit `first_bit` of `line`. Both touch only the bytes that hold those
 * bits. `pack` keeps the earlier bits of its first byte and clears the later bits of its last. */
TWILL_API void twill_64b66b_pack(uint8_t *line, size_t first_bit, const uint8_t *headers, const uint64_t *payloads,
                                 size_t count);
TWILL_API void twill_64b66b_unpack(uint8_t *headers, uint64_t *payloads, const uint8_t *line, size_t first_bit,
                                   size_t count);

/* Block lock, gained by 64 good headers in a row. True: slip, that is, look for the next block one bit later. */
TWILL_API enum twill_64b66b_error twill_64b66b_lock_init(struct twill_64b66b_lock *lock,
                                                         struct twill_64b66b_config config);
TWILL_API bool twill_64b66b_lock_on_header(struct twill_64b66b_lock *lock, uint8_t header);

/* The hi-BER monitor, for headers received under lock. `high` falls at the end of a window with too few bad ones. */
TWILL_API enum twill_64b66b_error twill_64b66b_ber_init(struct twill_64b66b_ber *ber,
                                                        struct twill_64b66b_config config);
TWILL_API void twill_64b66b_ber_on_header(struct twill_64b66b_ber *ber, uint8_t header);

/* Scrambles and packs. Returns the bytes written, at most TWILL_64B66B_LINE_BYTES(count); up to 6 bits wait for the
 * next call, and none do after a multiple of four blocks. */
TWILL_API enum twill_64b66b_error twill_64b66b_tx_init(struct twill_64b66b_tx *tx, struct twill_64b66b_config config);
TWILL_API size_t twill_64b66b_tx_blocks(struct twill_64b66b_tx *tx, uint8_t *line, const uint8_t *headers,
                                        const uint64_t *payloads, size_t count);

/* Finds the blocks at any bit offset and descrambles them. Takes all the bytes and returns the number of blocks; the
 * arrays need room for TWILL_64B66B_LINE_BLOCKS(line_bytes). Without lock, or in hi-BER, the blocks are Local Fault. */
TWILL_API enum twill_64b66b_error twill_64b66b_rx_init(struct twill_64b66b_rx *rx, struct twill_64b66b_config config);
TWILL_API size_t twill_64b66b_rx_blocks(struct twill_64b66b_rx *rx, uint8_t *headers, uint64_t *payloads,
                                        const uint8_t *line, size_t line_bytes);

/* ---- Implementation ---- */

/* shared: linkage of private functions */
#ifndef TWILL_PRIVATE /* as TWILL_API, but static where that is empty: only then does TWILL_IF_EMPTY_ meet its () */
#define TWILL_PRIVATE TWILL_PROBE_(TWILL_API)
#define TWILL_PROBE_(...) TWILL_PICK_(TWILL_IF_EMPTY_ __VA_ARGS__(), __VA_ARGS__, ~)
#define TWILL_IF_EMPTY_() ~, static inline __attribute__((__unused__))
#define TWILL_PICK_(...) TWILL_SECOND_(__VA_ARGS__)
#define TWILL_SECOND_(first, second, ...) second
#endif
/* end shared */

/* shared: forced inlining, for private helpers whose arguments must fold to constants */
#ifndef TWILL_INLINE_
#ifdef __CUDACC__
#define TWILL_INLINE_ static __forceinline__ __host__ __device__ __attribute__((__unused__))
#else
#define TWILL_INLINE_ static inline __attribute__((__always_inline__, __unused__))
#endif
#endif
/* end shared */

/* shared: vector kernels */
#ifndef TWILL_SIMD
#if __STDC_HOSTED__ && !defined(__KERNEL__) && !defined(__CUDACC__) && !defined(_MSC_VER) && \
    ((defined(__x86_64__) && defined(__SSE2__)) || (defined(__AARCH64EL__) && defined(__ARM_NEON)))
#define TWILL_SIMD 1
#else
#define TWILL_SIMD 0
#endif
#endif
#if TWILL_SIMD && defined(__x86_64__)
#include <immintrin.h>
#ifndef TWILL_CPU_HAS
#define TWILL_CPU_HAS(feature) __builtin_cpu_supports(feature)
#endif
#elif TWILL_SIMD && defined(__aarch64__)
#include <arm_neon.h>
#endif
/* end shared */

/* shared: little-endian words at any alignment */
#ifndef TWILL_LE64_
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
#define TWILL_LE64_(word) __builtin_bswap64(word)
#else
#define TWILL_LE64_(word) (word)
#endif
TWILL_PRIVATE uint64_t twill_load_le64_(const void *from)
{
    uint64_t word;
    __builtin_memcpy(&word, from, 8);
    return TWILL_LE64_(word);
}
TWILL_PRIVATE void twill_store_le64_(void *to, uint64_t word)
{
    word = TWILL_LE64_(word);
    __builtin_memcpy(to, &word, 8);
}
#endif
/* end shared */

#define TWILL_64B66B_EACH_BYTE_ 0x0101010101010101u
/* The block formats (IEEE 802.3 Figure 49-7). A control block opens with its type. D is a data byte, C a 7-bit control
 * code, O the 4-bit code of an ordered set, S start, T terminate and - a pad. Clause 82 has only those marked *, and
 * zeros after the O of its 0x4b.
 *
 *     lanes 0 to 7        type   the other 56 bits, first sent on the left
 *   * C C C C  C C C C    0x1e   C0 C1 C2 C3 C4 C5 C6 C7
 *     C C C C  O D D D    0x2d   C0 C1 C2 C3 O4 D5 D6 D7
 *     C C C C  S D D D    0x33   C0 C1 C2 C3 -  D5 D6 D7
 *     O D D D  S D D D    0x66   D1 D2 D3 O0 -  D5 D6 D7
 *     O D D D  O D D D    0x55   D1 D2 D3 O0 O4 D5 D6 D7
 *   * S D D D  D D D D    0x78   D1 D2 D3 D4 D5 D6 D7
 *   * O D D D  C C C C    0x4b   D1 D2 D3 O0 C4 C5 C6 C7
 *   * T in lane n         0x87 0x99 0xaa 0xb4 0xcc 0xd2 0xe1 0xff   n data bytes, -, and the codes of the later lanes
 */
#define TWILL_64B66B_TYPE_CC_ 0x1eu
#define TWILL_64B66B_TYPE_CO_ 0x2du
#define TWILL_64B66B_TYPE_CS_ 0x33u
#define TWILL_64B66B_TYPE_OS_ 0x66u
#define TWILL_64B66B_TYPE_OO_ 0x55u
#define TWILL_64B66B_TYPE_SD_ 0x78u
#define TWILL_64B66B_TYPE_OC_ 0x4bu
#define TWILL_64B66B_TERMINATE_TYPES_ 0xffe1d2ccb4aa9987u /* byte n: the type with n data characters */

#define TWILL_64B66B_SIGNAL_ 0x5cu /* opens a signal ordered set, whose O is 15; that of a sequence is 0 */
#define TWILL_64B66B_IDLE_PAYLOAD_ 0x1eu
#define TWILL_64B66B_ERROR_PAYLOAD_ 0x3c78f1e3c78f1e1eu
#define TWILL_64B66B_START_PAYLOAD_ 0xd555555555555578u

TWILL_API struct twill_64b66b_config twill_64b66b_config_10g(void)
{
    struct twill_64b66b_config config = {TWILL_64B66B_CLAUSE_49, 0x3ffffffffffffffu, 19531 /* 125 us */, 16, 12, 0};
    return config;
}

TWILL_API struct twill_64b66b_config twill_64b66b_config_25g(void)
{
    struct twill_64b66b_config config = twill_64b66b_config_10g();
    config.ber_window_blocks = 781250; /* 2 ms at 25G, 1.25 ms at 40G, 500 us at 100G */
    config.ber_bad_headers = 97;
    return config;
}

TWILL_API struct twill_64b66b_config twill_64b66b_config_40g(void)
{
    struct twill_64b66b_config config = twill_64b66b_config_25g();
    config.clause = TWILL_64B66B_CLAUSE_82;
    config.deficit_bytes = 7;
    return config;
}

TWILL_API const char *twill_64b66b_strerror(enum twill_64b66b_error error)
{
    switch (error) {
    case TWILL_64B66B_OK: return "no error";
    case TWILL_64B66B_ERR_CLAUSE: return "the clause is neither 49 nor 82";
    case TWILL_64B66B_ERR_SEED: return "the scrambler seed is wider than 58 bits";
    case TWILL_64B66B_ERR_BER: return "the hi-BER threshold is zero or larger than its window";
    case TWILL_64B66B_ERR_GAP: return "the gap is not 1 to 65535 bytes, or its deficit is over 7";
    }
    return "unknown error";
}

TWILL_PRIVATE enum twill_64b66b_error twill_64b66b_check_(struct twill_64b66b_config config)
{
    if ((unsigned)config.clause > TWILL_64B66B_CLAUSE_82)
        return TWILL_64B66B_ERR_CLAUSE;
    if (config.scrambler_seed >> 58)
        return TWILL_64B66B_ERR_SEED;
    if (config.ber_window_blocks && config.ber_bad_headers - 1 >= config.ber_window_blocks)
        return TWILL_64B66B_ERR_BER;
    if (config.gap_bytes - 1 >= 65535 || config.deficit_bytes > 7)
        return TWILL_64B66B_ERR_GAP;
    return TWILL_64B66B_OK;
}

/* The start of every init: a refused config leaves the object as it was. */
TWILL_INLINE_ enum twill_64b66b_error twill_64b66b_reset_(void *object, size_t bytes, struct twill_64b66b_config config)
{
    enum twill_64b66b_error error = twill_64b66b_check_(config);
    if (!error)
        __builtin_memset(object, 0, bytes);
    return error;
}

TWILL_PRIVATE uint64_t twill_64b66b_low_bytes_(uint64_t word, unsigned count)
{
    return word & (((uint64_t)1 << 8 * count) - 1);
}

/* How many of the first `count` bytes equal `value`, up to the first that does not. */
TWILL_PRIVATE size_t twill_64b66b_run_(const uint8_t *bytes, uint8_t value, size_t count)
{
    size_t n = 0;
    while (count - n >= 8 && twill_load_le64_(bytes + n) == value * TWILL_64B66B_EACH_BYTE_)
        n += 8;
    while (n < count && bytes[n] == value)
        n++;
    return n;
}

/* Copies between payloads and their bytes in wire order, in either direction. */
TWILL_PRIVATE void twill_64b66b_copy_words_(void *to, const void *from, size_t count)
{
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    for (size_t i = 0; i < count; i++) {
        uint64_t word = twill_load_le64_((const uint8_t *)from + 8 * i);
        __builtin_memcpy((uint8_t *)to + 8 * i, &word, 8);
    }
#else
    __builtin_memcpy(to, from, 8 * count);
#endif
}

/* ---- Single blocks ---- */

/* Translates lanes `first` to `end` - 1 between characters (8 bits at 8i) and codes (7 bits at 8 + 7i). */
TWILL_INLINE_ bool twill_64b66b_translate_(enum twill_64b66b_clause clause, bool to_codes, uint64_t *out, uint64_t in,
                                           unsigned first, unsigned end)
{
    static const uint8_t characters[9] = {0x07, 0xfe, 0x06, 0x1c, 0x3c, 0x7c, 0xbc, 0xdc, 0xf7};
    static const uint8_t codes[9] = {0x00, 0x1e, 0x06, 0x2d, 0x33, 0x4b, 0x55, 0x66, 0x78};
    unsigned known = clause == TWILL_64B66B_CLAUSE_49 ? 9 : 3;
    for (unsigned lane = first; lane < end; lane++) {
        uint64_t value = to_codes ? in >> 8 * lane & 0xff : in >> (8 + 7 * lane) & 0x7f;
        unsigned i = 0;
        while (value != (to_codes ? characters[i] : codes[i]))
            if (++i == known)
                return false;
        *out |= to_codes ? (uint64_t)codes[i] << (8 + 7 * lane) : (uint64_t)characters[i] << 8 * lane;
    }
    return true;
}

TWILL_PRIVATE bool twill_64b66b_to_codes_(enum twill_64b66b_clause clause, uint64_t *payload, uint64_t data,
                                          unsigned first, unsigned end)
{
    return twill_64b66b_translate_(clause, true, payload, data, first, end);
}

TWILL_PRIVATE bool twill_64b66b_to_characters_(enum twill_64b66b_clause clause, uint64_t *data, uint64_t payload,
                                               unsigned first, unsigned end)
{
    return twill_64b66b_translate_(clause, false, data, payload, first, end);
}

/* An ordered set in lane 0 or 4: its three data bytes stay in place, and its first character becomes a 4-bit code. */
TWILL_PRIVATE bool twill_64b66b_encode_set_(uint64_t *payload, uint64_t data, unsigned lane)
{
    uint8_t character = (uint8_t)(data >> 8 * lane);
    *payload |= (data & (uint64_t)0xffffff00u << 8 * lane) | (uint64_t)(character == TWILL_64B66B_SIGNAL_ ? 15 : 0)
                                                                 << (32 + lane);
    return character == TWILL_64B66B_SEQUENCE || character == TWILL_64B66B_SIGNAL_;
}

TWILL_PRIVATE bool twill_64b66b_decode_set_(uint64_t *data, uint64_t payload, unsigned lane)
{
    uint64_t code = payload >> (32 + lane) & 15;
    *data |= (payload & (uint64_t)0xffffff00u << 8 * lane) |
             (uint64_t)(code ? TWILL_64B66B_SIGNAL_ : TWILL_64B66B_SEQUENCE) << 8 * lane;
    return code == 0 || code == 15;
}

TWILL_PRIVATE bool twill_64b66b_has_error_character_(uint64_t data)
{
    uint64_t difference = data ^ TWILL_64B66B_ERROR * TWILL_64B66B_EACH_BYTE_;
    return ((difference - TWILL_64B66B_EACH_BYTE_) & ~difference & 0x80 * TWILL_64B66B_EACH_BYTE_) != 0;
}

TWILL_PRIVATE enum twill_64b66b_class twill_64b66b_class_if_(bool valid, enum twill_64b66b_class kind)
{
    return valid ? kind : TWILL_64B66B_CLASS_ERROR;
}

TWILL_PRIVATE enum twill_64b66b_class twill_64b66b_encode_control_(enum twill_64b66b_clause clause, uint64_t *payload,
                                                                   uint64_t data, unsigned control)
{
    unsigned lane = 0;
    while (!(control >> lane & 1))
        lane++;
    uint8_t first = (uint8_t)(data >> 8 * lane);
    if (first == TWILL_64B66B_TERMINATE && control == (0xffu << lane & 0xff)) {
        *payload = (TWILL_64B66B_TERMINATE_TYPES_ >> 8 * lane & 0xff) | twill_64b66b_low_bytes_(data, lane) << 8;
        return twill_64b66b_class_if_(twill_64b66b_to_codes_(clause, payload, data, lane + 1, 8),
                                      TWILL_64B66B_CLASS_TERMINATE);
    }
    if (first == TWILL_64B66B_START && control == 0x01) {
        *payload = data ^ TWILL_64B66B_START ^ TWILL_64B66B_TYPE_SD_;
        return TWILL_64B66B_CLASS_START;
    }

    bool valid = false;
    if (control == 0xff) {
        *payload = TWILL_64B66B_TYPE_CC_;
        valid = data == TWILL_64B66B_IDLE * TWILL_64B66B_EACH_BYTE_ ||
                (!twill_64b66b_has_error_character_(data) && twill_64b66b_to_codes_(clause, payload, data, 0, 8));
    } else if (clause == TWILL_64B66B_CLAUSE_82) {
        *payload = TWILL_64B66B_TYPE_OC_;
        valid = control == 0x01 && data >> 32 == 0 && twill_64b66b_encode_set_(payload, data, 0);
    } else if (control == 0xf1) {
        *payload = TWILL_64B66B_TYPE_OC_;
        valid = twill_64b66b_encode_set_(payload, data, 0) && twill_64b66b_to_codes_(clause, payload, data, 4, 8);
    } else if (control == 0x1f || control == 0x11) {
        bool set = control == 0x11, start = (uint8_t)(data >> 32) == TWILL_64B66B_START;
        *payload = start ? data >> 40 << 40 | (set ? TWILL_64B66B_TYPE_OS_ : TWILL_64B66B_TYPE_CS_)
                         : (set ? TWILL_64B66B_TYPE_OO_ : TWILL_64B66B_TYPE_CO_);
        valid = set ? twill_64b66b_encode_set_(payload, data, 0) : twill_64b66b_to_codes_(clause, payload, data, 0, 4);
        if (start)
            return twill_64b66b_class_if_(valid, TWILL_64B66B_CLASS_START);
        valid = valid && twill_64b66b_encode_set_(payload, data, 4);
    }
    return twill_64b66b_class_if_(valid, TWILL_64B66B_CLASS_CONTROL);
}

TWILL_API enum twill_64b66b_class twill_64b66b_encode(enum twill_64b66b_clause clause, struct twill_64b66b_block *block,
                                                      struct twill_64b66b_word word)
{
    block->header = word.control ? TWILL_64B66B_HEADER_CONTROL : TWILL_64B66B_HEADER_DATA;
    block->payload = word.data;
    if (!word.control)
        return TWILL_64B66B_CLASS_DATA;
    enum twill_64b66b_class kind = twill_64b66b_encode_control_(clause, &block->payload, word.data, word.control);
    if (kind == TWILL_64B66B_CLASS_ERROR)
        block->payload = TWILL_64B66B_ERROR_PAYLOAD_;
    return kind;
}

/* The data characters of a terminate type: bits 4..6 of the type, by the luck of the code table. */
TWILL_PRIVATE unsigned twill_64b66b_terminate_lane_(uint64_t payload) { return (unsigned)(payload >> 4 & 7); }

/* The control blocks that are not a start in lane 0, a terminate, or all idles. */
TWILL_PRIVATE enum twill_64b66b_class twill_64b66b_decode_rare_(enum twill_64b66b_clause clause,
                                                                struct twill_64b66b_word *word, uint64_t payload)
{
    unsigned type = (unsigned)(payload & 0xff);
    uint64_t *data = &word->data;
    bool valid = false;
    *data = 0;
    if (type == TWILL_64B66B_TYPE_CC_) {
        word->control = 0xff;
        valid = twill_64b66b_to_characters_(clause, data, payload, 0, 8) && !twill_64b66b_has_error_character_(*data);
    } else if (clause == TWILL_64B66B_CLAUSE_82) {
        word->control = 0x01;
        valid = type == TWILL_64B66B_TYPE_OC_ && twill_64b66b_decode_set_(data, payload, 0);
    } else if (type == TWILL_64B66B_TYPE_OC_) {
        word->control = 0xf1;
        valid = twill_64b66b_decode_set_(data, payload, 0) && twill_64b66b_to_characters_(clause, data, payload, 4, 8);
    } else if (type == TWILL_64B66B_TYPE_CO_ || type == TWILL_64B66B_TYPE_CS_ || type == TWILL_64B66B_TYPE_OO_ ||
               type == TWILL_64B66B_TYPE_OS_) {
        bool set = type == TWILL_64B66B_TYPE_OO_ || type == TWILL_64B66B_TYPE_OS_;
        word->control = set ? 0x11 : 0x1f;
        valid =
            set ? twill_64b66b_decode_set_(data, payload, 0) : twill_64b66b_to_characters_(clause, data, payload, 0, 4);
        if (type == TWILL_64B66B_TYPE_CS_ || type == TWILL_64B66B_TYPE_OS_) {
            *data |= payload >> 40 << 40 | (uint64_t)TWILL_64B66B_START << 32;
            return twill_64b66b_class_if_(valid, TWILL_64B66B_CLASS_START);
        }
        valid = valid && twill_64b66b_decode_set_(data, payload, 4);
    }
    return twill_64b66b_class_if_(valid, TWILL_64B66B_CLASS_CONTROL);
}

TWILL_PRIVATE struct twill_64b66b_word twill_64b66b_error_word_(void)
{
    struct twill_64b66b_word word = {TWILL_64B66B_ERROR * TWILL_64B66B_EACH_BYTE_, 0xff};
    return word;
}

/* Leaves the word undefined for CLASS_ERROR. */
TWILL_INLINE_ enum twill_64b66b_class
twill_64b66b_decode_(enum twill_64b66b_clause clause, struct twill_64b66b_word *word, struct twill_64b66b_block block)
{
    const uint64_t idles = TWILL_64B66B_IDLE * TWILL_64B66B_EACH_BYTE_, payload = block.payload;
    word->data = payload;
    word->control = 0;
    if (block.header != TWILL_64B66B_HEADER_CONTROL)
        return twill_64b66b_class_if_(block.header == TWILL_64B66B_HEADER_DATA, TWILL_64B66B_CLASS_DATA);
    if (payload == TWILL_64B66B_IDLE_PAYLOAD_) {
        word->data = idles;
        word->control = 0xff;
        return TWILL_64B66B_CLASS_CONTROL;
    }
    if ((payload & 0xff) == TWILL_64B66B_TYPE_SD_) {
        word->data = payload ^ TWILL_64B66B_TYPE_SD_ ^ TWILL_64B66B_START;
        word->control = 0x01;
        return TWILL_64B66B_CLASS_START;
    }
    unsigned lane = twill_64b66b_terminate_lane_(payload);
    if ((payload & 0xff) != (TWILL_64B66B_TERMINATE_TYPES_ >> 8 * lane & 0xff))
        return twill_64b66b_decode_rare_(clause, word, payload);
    word->data = twill_64b66b_low_bytes_(payload >> 8, lane) | (uint64_t)TWILL_64B66B_TERMINATE << 8 * lane;
    word->control = (uint8_t)(0xffu << lane);
    if (payload >> 15 >> 7 * lane)
        return twill_64b66b_class_if_(twill_64b66b_to_characters_(clause, &word->data, payload, lane + 1, 8),
                                      TWILL_64B66B_CLASS_TERMINATE);
    word->data |= idles << 8 << 8 * lane;
    return TWILL_64B66B_CLASS_TERMINATE;
}

TWILL_API enum twill_64b66b_class twill_64b66b_decode(enum twill_64b66b_clause clause, struct twill_64b66b_word *word,
                                                      struct twill_64b66b_block block)
{
    enum twill_64b66b_class kind = twill_64b66b_decode_(clause, word, block);
    if (kind == TWILL_64B66B_CLASS_ERROR)
        *word = twill_64b66b_error_word_();
    return kind;
}

TWILL_PRIVATE void twill_64b66b_fill_(uint8_t *headers, uint64_t *payloads, uint64_t payload, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        headers[i] = TWILL_64B66B_HEADER_CONTROL;
        payloads[i] = payload;
    }
}

TWILL_API void twill_64b66b_idle(uint8_t *headers, uint64_t *payloads, size_t count)
{
    twill_64b66b_fill_(headers, payloads, TWILL_64B66B_IDLE_PAYLOAD_, count);
}

TWILL_API void twill_64b66b_local_fault(enum twill_64b66b_clause clause, uint8_t *headers, uint64_t *payloads,
                                        size_t count)
{
    twill_64b66b_fill_(headers, payloads, clause == TWILL_64B66B_CLAUSE_49 ? 0x0100000001000055u : 0x0100004bu, count);
}

/* ---- Sequence machines. A state is named by the class that leads into it; a start leads into DATA. ---- */

TWILL_PRIVATE enum twill_64b66b_class twill_64b66b_next_state_(enum twill_64b66b_class state,
                                                               enum twill_64b66b_class kind)
{
    bool between_frames = state == TWILL_64B66B_CLASS_CONTROL || state == TWILL_64B66B_CLASS_TERMINATE;
    if (kind == TWILL_64B66B_CLASS_START)
        return twill_64b66b_class_if_(between_frames, TWILL_64B66B_CLASS_DATA);
    if (kind == TWILL_64B66B_CLASS_CONTROL)
        return twill_64b66b_class_if_(state != TWILL_64B66B_CLASS_DATA, kind);
    return twill_64b66b_class_if_(!between_frames, kind);
}

TWILL_PRIVATE bool twill_64b66b_voids_terminate_(enum twill_64b66b_class state, enum twill_64b66b_class kind)
{
    return state == TWILL_64B66B_CLASS_TERMINATE && kind != TWILL_64B66B_CLASS_CONTROL &&
           kind != TWILL_64B66B_CLASS_START;
}

TWILL_API enum twill_64b66b_error twill_64b66b_encoder_init(struct twill_64b66b_encoder *encoder,
                                                            struct twill_64b66b_config config)
{
    enum twill_64b66b_error error = twill_64b66b_reset_(encoder, sizeof *encoder, config);
    if (!error)
        encoder->clause_ = config.clause;
    return error;
}

/* `first` is the type of a block, or lane 0 of a word. */
TWILL_PRIVATE bool twill_64b66b_is_ctlos_(uint64_t bytes, unsigned first)
{
    return (bytes & 0xf000000ffu) == (0x600000000u | first);
}

TWILL_API void twill_64b66b_encoder_pass_ctlos(struct twill_64b66b_encoder *encoder) { encoder->passes_ctlos_ = true; }
TWILL_API void twill_64b66b_decoder_pass_ctlos(struct twill_64b66b_decoder *decoder) { decoder->passes_ctlos_ = true; }

TWILL_API struct twill_64b66b_block twill_64b66b_encoder_step(struct twill_64b66b_encoder *encoder,
                                                              struct twill_64b66b_word word)
{
    struct twill_64b66b_block block;
    if (encoder->passes_ctlos_ && word.control == 0x01 && twill_64b66b_is_ctlos_(word.data, TWILL_64B66B_SIGNAL_)) {
        block.header = TWILL_64B66B_HEADER_CONTROL;
        block.payload = word.data ^ TWILL_64B66B_SIGNAL_ ^ TWILL_64B66B_TYPE_OC_;
        return block;
    }
    encoder->state_ = twill_64b66b_next_state_(encoder->state_, twill_64b66b_encode(encoder->clause_, &block, word));
    if (encoder->state_ == TWILL_64B66B_CLASS_ERROR) {
        encoder->counters.errored_blocks++;
        block.header = TWILL_64B66B_HEADER_CONTROL;
        block.payload = TWILL_64B66B_ERROR_PAYLOAD_;
    }
    return block;
}

TWILL_API void twill_64b66b_encoder_bulk(struct twill_64b66b_encoder *encoder, uint8_t *headers, uint64_t *payloads,
                                         const uint8_t *controls, const uint64_t *data, size_t count)
{
    for (size_t i = 0; i < count;) {
        if (encoder->state_ == TWILL_64B66B_CLASS_DATA && !controls[i]) {
            size_t run = twill_64b66b_run_(controls + i, 0, count - i);
            __builtin_memset(headers + i, TWILL_64B66B_HEADER_DATA, run);
            __builtin_memmove(payloads + i, data + i, 8 * run);
            i += run;
            continue;
        }
        struct twill_64b66b_word word = {data[i], controls[i]};
        struct twill_64b66b_block block = twill_64b66b_encoder_step(encoder, word);
        headers[i] = block.header;
        payloads[i++] = block.payload;
    }
}

TWILL_API enum twill_64b66b_error twill_64b66b_decoder_init(struct twill_64b66b_decoder *decoder,
                                                            struct twill_64b66b_config config)
{
    enum twill_64b66b_error error = twill_64b66b_reset_(decoder, sizeof *decoder, config);
    if (error)
        return error;
    struct twill_64b66b_block fault;
    twill_64b66b_local_fault(config.clause, &fault.header, &fault.payload, 1);
    twill_64b66b_decode(config.clause, &decoder->held_, fault);
    decoder->clause_ = config.clause;
    return TWILL_64B66B_OK;
}

TWILL_API struct twill_64b66b_word twill_64b66b_decoder_step(struct twill_64b66b_decoder *decoder,
                                                             struct twill_64b66b_block block)
{
    struct twill_64b66b_word previous = decoder->held_;
    if (decoder->passes_ctlos_ && block.header == TWILL_64B66B_HEADER_CONTROL &&
        twill_64b66b_is_ctlos_(block.payload, TWILL_64B66B_TYPE_OC_)) {
        decoder->held_.data = block.payload ^ TWILL_64B66B_TYPE_OC_ ^ TWILL_64B66B_SIGNAL_;
        decoder->held_.control = 0x01;
        if (decoder->state_ == TWILL_64B66B_CLASS_TERMINATE) /* it is control, so the terminate counts */
            decoder->state_ = TWILL_64B66B_CLASS_CONTROL;
        return previous;
    }
    enum twill_64b66b_class kind = twill_64b66b_decode(decoder->clause_, &decoder->held_, block);
    if (twill_64b66b_voids_terminate_(decoder->state_, kind)) {
        decoder->counters.errored_blocks++;
        decoder->state_ = TWILL_64B66B_CLASS_ERROR;
        previous = twill_64b66b_error_word_();
    }
    decoder->state_ = twill_64b66b_next_state_(decoder->state_, kind);
    if (decoder->state_ == TWILL_64B66B_CLASS_ERROR) {
        decoder->counters.errored_blocks++;
        decoder->held_ = twill_64b66b_error_word_();
    }
    return previous;
}

TWILL_API void twill_64b66b_decoder_bulk(struct twill_64b66b_decoder *decoder, uint8_t *controls, uint64_t *data,
                                         const uint8_t *headers, const uint64_t *payloads, size_t count)
{
    for (size_t i = 0; i < count;) {
        struct twill_64b66b_block block = {payloads[i], headers[i]};
        struct twill_64b66b_word word = twill_64b66b_decoder_step(decoder, block);
        size_t run = 0;
        if (decoder->state_ == TWILL_64B66B_CLASS_DATA && !decoder->held_.control)
            run = twill_64b66b_run_(headers + i + 1, TWILL_64B66B_HEADER_DATA, count - i - 1);
        if (run) {
            decoder->held_.data = payloads[i + run];
            __builtin_memmove(data + i + 1, payloads + i, 8 * run);
            __builtin_memset(controls + i + 1, 0, run);
        }
        controls[i] = word.control;
        data[i] = word.data;
        i += 1 + run;
    }
}

/* ---- Frames ---- */

TWILL_API enum twill_64b66b_error twill_64b66b_framer_init(struct twill_64b66b_framer *framer,
                                                           struct twill_64b66b_config config)
{
    enum twill_64b66b_error error = twill_64b66b_reset_(framer, sizeof *framer, config);
    if (error)
        return error;
    framer->gap_bytes_ = config.gap_bytes;
    framer->deficit_limit_ = config.deficit_bytes;
    return TWILL_64B66B_OK;
}

TWILL_API bool twill_64b66b_framer_busy(const struct twill_64b66b_framer *framer)
{
    return framer->terminate_due_ || framer->idles_left_;
}

TWILL_API bool twill_64b66b_framer_allows_ctlos(const struct twill_64b66b_framer *framer)
{
    return framer->start_due_ || !framer->terminate_due_ || framer->frame_bytes_ - framer->bytes_left_ >= 256;
}

TWILL_API size_t twill_64b66b_remove_ctlos(uint8_t *headers, uint64_t *payloads, size_t count, uint64_t *sets)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (headers[i] == TWILL_64B66B_HEADER_CONTROL && twill_64b66b_is_ctlos_(payloads[i], TWILL_64B66B_TYPE_OC_)) {
            sets[i - kept] = payloads[i];
        } else {
            headers[kept] = headers[i];
            payloads[kept++] = payloads[i];
        }
    }
    return kept;
}

TWILL_API bool twill_64b66b_framer_start(struct twill_64b66b_framer *framer, const void *frame, size_t frame_bytes)
{
    if (twill_64b66b_framer_busy(framer))
        return false;
    framer->data_ = (const uint8_t *)frame;
    framer->frame_bytes_ = framer->bytes_left_ = frame_bytes;
    framer->start_due_ = framer->terminate_due_ = true;

    uint32_t owed = framer->gap_bytes_ + framer->deficit_, gap = 8 - (uint32_t)(frame_bytes & 7);
    if (owed > gap + framer->deficit_limit_)
        framer->idles_left_ = (owed - gap - framer->deficit_limit_ + 7) / 8;
    gap += 8 * framer->idles_left_;
    framer->deficit_ = owed > gap ? owed - gap : 0;
    return true;
}

TWILL_PRIVATE void twill_64b66b_data_blocks_(uint8_t *headers, uint64_t *payloads, const uint8_t *data, size_t count)
{
    if (count < 8 || count > 16) {
        __builtin_memset(headers, TWILL_64B66B_HEADER_DATA, count);
        twill_64b66b_copy_words_(payloads, data, count);
        return;
    }
    /* The shortest frames: two copies of fixed size, which may overlap, beat the library calls. */
    __builtin_memset(headers, TWILL_64B66B_HEADER_DATA, 8);
    __builtin_memset(headers + count - 8, TWILL_64B66B_HEADER_DATA, 8);
    twill_64b66b_copy_words_(payloads, data, 8);
    twill_64b66b_copy_words_(payloads + count - 8, data + 8 * (count - 8), 8);
}

TWILL_API size_t twill_64b66b_framer_blocks(struct twill_64b66b_framer *framer, uint8_t *headers, uint64_t *payloads,
                                            size_t capacity)
{
    size_t n = 0;
    if (framer->start_due_ && capacity) {
        framer->start_due_ = false;
        twill_64b66b_fill_(headers, payloads, TWILL_64B66B_START_PAYLOAD_, ++n);
    }
    size_t run = framer->bytes_left_ / 8 < capacity - n ? framer->bytes_left_ / 8 : capacity - n;
    if (run) {
        twill_64b66b_data_blocks_(headers + n, payloads + n, framer->data_, run);
        framer->data_ += 8 * run;
        framer->bytes_left_ -= 8 * run;
        n += run;
    }
    if (framer->terminate_due_ && n < capacity) {
        uint64_t payload = TWILL_64B66B_TERMINATE_TYPES_ >> 8 * framer->bytes_left_ & 0xff;
        for (size_t i = 0; i < framer->bytes_left_; i++)
            payload |= (uint64_t)framer->data_[i] << (8 * i + 8);
        twill_64b66b_fill_(headers + n, payloads + n, payload, 1);
        framer->bytes_left_ = 0;
        framer->terminate_due_ = false;
        n++;
    }
    size_t idles = framer->idles_left_ < capacity - n ? framer->idles_left_ : capacity - n;
    twill_64b66b_idle(headers + n, payloads + n, idles);
    framer->idles_left_ -= (uint32_t)idles;
    return n + idles;
}

TWILL_API enum twill_64b66b_error twill_64b66b_deframer_init(struct twill_64b66b_deframer *deframer, void *buffer,
                                                             size_t buffer_bytes, struct twill_64b66b_config config)
{
    enum twill_64b66b_error error = twill_64b66b_reset_(deframer, sizeof *deframer, config);
    if (error)
        return error;
    deframer->buffer_ = (uint8_t *)buffer;
    deframer->capacity_ = buffer_bytes;
    deframer->clause_ = config.clause;
    return TWILL_64B66B_OK;
}

/* Appends the first `count` characters of a word. */
TWILL_PRIVATE void twill_64b66b_append_(struct twill_64b66b_deframer *deframer, uint64_t data, unsigned count)
{
    if (!deframer->preamble_left_ && deframer->capacity_ - deframer->bytes_ >= 8) {
        twill_store_le64_(deframer->buffer_ + deframer->bytes_, data);
        deframer->bytes_ += count;
        return;
    }
    for (unsigned i = 0; i < count; i++) {
        if (deframer->preamble_left_)
            deframer->preamble_left_--;
        else if (deframer->bytes_ < deframer->capacity_)
            deframer->buffer_[deframer->bytes_++] = (uint8_t)(data >> 8 * i);
        else
            deframer->overflowed_ = true;
    }
}

TWILL_PRIVATE struct twill_64b66b_frame twill_64b66b_end_frame_(struct twill_64b66b_deframer *deframer, bool terminated)
{
    struct twill_64b66b_frame frame = {deframer->buffer_, deframer->bytes_, TWILL_64B66B_FRAME_GOOD};
    deframer->in_frame_ = false;
    if (!terminated || deframer->preamble_left_) {
        frame.status = TWILL_64B66B_FRAME_BAD;
        deframer->counters.bad_frames++;
    } else if (deframer->overflowed_) {
        frame.status = TWILL_64B66B_FRAME_TOO_LONG;
        deframer->counters.too_long_frames++;
    } else {
        deframer->counters.good_frames++;
    }
    return frame;
}

/* Acts on a block that has brought the sequence machine to its present state. */
TWILL_INLINE_ void twill_64b66b_take_block_(struct twill_64b66b_deframer *deframer, enum twill_64b66b_class kind,
                                            struct twill_64b66b_word word, uint64_t payload)
{
    if (deframer->state_ == TWILL_64B66B_CLASS_ERROR) {
        deframer->counters.errored_blocks++;
    } else if (kind == TWILL_64B66B_CLASS_START) {
        deframer->in_frame_ = true;
        deframer->overflowed_ = false;
        deframer->bytes_ = 0;
        deframer->preamble_left_ = word.control == 0x01 ? 0 : 4;
    } else if (kind == TWILL_64B66B_CLASS_CONTROL) {
        deframer->counters.local_faults += (uint32_t)word.data == 0x0100009c;
        deframer->counters.remote_faults += (uint32_t)word.data == 0x0200009c;
    } else if (deframer->in_frame_) {
        twill_64b66b_append_(deframer, word.data, word.control ? twill_64b66b_terminate_lane_(payload) : 8);
    }
}

/* Takes the blocks that cannot change the state, idles between frames or data within one, and returns how many. */
TWILL_INLINE_ size_t twill_64b66b_take_run_(struct twill_64b66b_deframer *deframer, const uint8_t *headers,
                                            const uint64_t *payloads, size_t count)
{
    size_t run = 0;
    if (deframer->state_ == TWILL_64B66B_CLASS_CONTROL) {
        while (run < count && payloads[run] == TWILL_64B66B_IDLE_PAYLOAD_ &&
               headers[run] == TWILL_64B66B_HEADER_CONTROL)
            run++;
    } else if (deframer->state_ == TWILL_64B66B_CLASS_DATA && deframer->in_frame_ && !deframer->preamble_left_) {
        size_t room = (deframer->capacity_ - deframer->bytes_) / 8;
        run = twill_64b66b_run_(headers, TWILL_64B66B_HEADER_DATA, count < room ? count : room);
        if (run)
            twill_64b66b_copy_words_(deframer->buffer_ + deframer->bytes_, payloads, run);
        deframer->bytes_ += 8 * run;
    }
    return run;
}

TWILL_API bool twill_64b66b_deframe(struct twill_64b66b_deframer *deframer, struct twill_64b66b_frame *frame,
                                    const uint8_t *headers, const uint64_t *payloads, size_t count, size_t *next)
{
    for (size_t i = *next; i < count; i++) {
        i += twill_64b66b_take_run_(deframer, headers + i, payloads + i, count - i);
        if (i == count)
            break;
        struct twill_64b66b_block block = {payloads[i], headers[i]};
        struct twill_64b66b_word word;
        enum twill_64b66b_class kind = twill_64b66b_decode_(deframer->clause_, &word, block), before = deframer->state_;
        if (twill_64b66b_voids_terminate_(before, kind)) {
            deframer->counters.errored_blocks++;
            before = TWILL_64B66B_CLASS_ERROR;
        }
        deframer->state_ = twill_64b66b_next_state_(before, kind);
        if (deframer->in_frame_ &&
            (before != TWILL_64B66B_CLASS_DATA || deframer->state_ == TWILL_64B66B_CLASS_ERROR)) {
            *frame = twill_64b66b_end_frame_(deframer, before == TWILL_64B66B_CLASS_TERMINATE);
            twill_64b66b_take_block_(deframer, kind, word, block.payload); /* a start writes no byte of the buffer */
            *next = i + 1;
            return true;
        }
        twill_64b66b_take_block_(deframer, kind, word, block.payload);
    }
    *next = count;
    return false;
}

/* ---- Scrambler ---- */

TWILL_API uint64_t twill_64b66b_scramble(uint64_t *state, uint64_t payload)
{
    uint64_t early = payload ^ *state ^ *state >> 19, line = early ^ early << 39 ^ early << 58;
    *state = line >> 6;
    return line;
}

TWILL_API uint64_t twill_64b66b_descramble(uint64_t *state, uint64_t payload)
{
    uint64_t plain = payload ^ payload << 39 ^ payload << 58 ^ *state ^ *state >> 19;
    *state = payload >> 6;
    return plain;
}

/* Descrambling multiplies the stream by p(x) = 1 + x^39 + x^58, which needs no feedback. Scrambling divides by it.
 * Over GF(2), 1/p(x) = p(x) p(x^2) .. p(x^(n/2)) / p(x^n): a few such products push the feedback n times further back,
 * beyond the vector being made. The state enters as a change to the first word, so that all history starts as zero.
 * Each kernel takes whole vectors and returns the number of words done. */
#if TWILL_SIMD && defined(__x86_64__)
#define TWILL_64B66B_AVX2_ __attribute__((__target__("avx2"), __unused__)) static inline
#define TWILL_64B66B_AVX512_ __attribute__((__target__("avx512f,avx512bw,avx512vbmi2"), __unused__)) static inline

/* x + a + b, where a and b are the stream (before, x) delayed by so many bits. The full mask spares g++ 12
 * a false warning. */
#define TWILL_64B66B_DELAY512_(x, before, bits) \
    _mm512_shldi_epi64((bits) < 64 ? (x) : _mm512_maskz_alignr_epi64(0xff, x, before, (8 - (bits) / 64) & 7), \
                       (bits) >= 448 ? (before) : _mm512_maskz_alignr_epi64(0xff, x, before, 7 - (bits) / 64), \
                       (bits) % 64)
#define TWILL_64B66B_TIMES512_(x, before, a, b) \
    _mm512_ternarylogic_epi64(x, TWILL_64B66B_DELAY512_(x, before, a), TWILL_64B66B_DELAY512_(x, before, b), 0x96)

TWILL_64B66B_AVX512_ size_t twill_64b66b_scramble_avx512_(uint64_t state, uint8_t *out, const uint8_t *in, size_t words)
{
    const __m512i zero = _mm512_setzero_si512();
    __m512i x0 = zero, x1 = zero, x2 = zero, x3 = zero, y1 = zero, y2 = zero;
    __m512i seed = _mm512_maskz_set1_epi64(1, (long long)(state ^ state >> 19));
    for (size_t i = 0; i + 8 <= words; i += 8, seed = zero) {
        __m512i a = _mm512_xor_si512(_mm512_loadu_si512(in + 8 * i), seed);
        __m512i b = TWILL_64B66B_TIMES512_(a, x0, 39, 58);
        __m512i c = TWILL_64B66B_TIMES512_(b, x1, 78, 116);
        __m512i d = TWILL_64B66B_TIMES512_(c, x2, 156, 232);
        __m512i e = TWILL_64B66B_TIMES512_(d, x3, 312, 464);
        __m512i y = _mm512_ternarylogic_epi64(e, TWILL_64B66B_DELAY512_(y1, y2, 624 - 512),
                                              TWILL_64B66B_DELAY512_(y1, y2, 928 - 512), 0x96);
        _mm512_storeu_si512(out + 8 * i, y);
        x0 = a, x1 = b, x2 = c, x3 = d, y2 = y1, y1 = y;
    }
    return words & ~(size_t)7;
}

/* The words of `now` and `earlier` shifted up and down by two amounts each, all added to `sum`. */
TWILL_64B66B_AVX2_ __m256i twill_64b66b_taps_avx2_(__m256i sum, __m256i now, __m256i earlier, int a, int b)
{
    __m256i up = _mm256_xor_si256(_mm256_slli_epi64(now, a), _mm256_slli_epi64(now, b));
    __m256i down = _mm256_xor_si256(_mm256_srli_epi64(earlier, 64 - a), _mm256_srli_epi64(earlier, 64 - b));
    return _mm256_xor_si256(_mm256_xor_si256(sum, up), down);
}

TWILL_64B66B_AVX2_ __m256i twill_64b66b_times_p_avx2_(__m256i x, __m256i before)
{
    return twill_64b66b_taps_avx2_(x, x, _mm256_alignr_epi8(x, _mm256_permute2x128_si256(before, x, 0x21), 8), 39, 58);
}

TWILL_64B66B_AVX2_ size_t twill_64b66b_scramble_avx2_(uint64_t state, uint8_t *out, const uint8_t *in, size_t words)
{
    const __m256i zero = _mm256_setzero_si256();
    __m256i x0 = zero, x1 = zero, x2 = zero, y1 = zero, y2 = zero;
    __m256i seed = _mm256_set_epi64x(0, 0, 0, (long long)(state ^ state >> 19));
    for (size_t i = 0; i + 4 <= words; i += 4, seed = zero) {
        __m256i a = _mm256_xor_si256(_mm256_loadu_si256((const __m256i_u *)(in + 8 * i)), seed);
        __m256i b = twill_64b66b_times_p_avx2_(a, x0), b_128 = _mm256_permute2x128_si256(x1, b, 0x21);
        __m256i c = twill_64b66b_taps_avx2_(b, _mm256_alignr_epi8(b, b_128, 8), b_128, 78 - 64, 116 - 64);
        __m256i c_128 = _mm256_permute2x128_si256(x2, c, 0x21), y_384 = _mm256_permute2x128_si256(y2, y1, 0x21);
        __m256i c_156 = _mm256_slli_epi64(c_128, 28) | _mm256_srli_epi64(_mm256_alignr_epi8(c_128, x2, 8), 36);
        __m256i d = c ^ c_156 ^ _mm256_alignr_epi8(c_128, x2, 3);
        __m256i y = d ^ _mm256_alignr_epi8(y1, y_384, 9) ^ _mm256_alignr_epi8(y_384, y2, 6);
        _mm256_storeu_si256((__m256i_u *)(out + 8 * i), y);
        x0 = a, x1 = b, x2 = c, y2 = y1, y1 = y;
    }
    return words & ~(size_t)3;
}

TWILL_64B66B_AVX2_ size_t twill_64b66b_descramble_avx2_(uint64_t state, uint8_t *out, const uint8_t *in, size_t words)
{
    __m256i before = _mm256_slli_epi64(_mm256_set1_epi64x((long long)state), 6);
    for (size_t i = 0; i + 4 <= words; i += 4) {
        __m256i x = _mm256_loadu_si256((const __m256i_u *)(in + 8 * i));
        _mm256_storeu_si256((__m256i_u *)(out + 8 * i), twill_64b66b_times_p_avx2_(x, before));
        before = x;
    }
    return words & ~(size_t)3;
}
#elif TWILL_SIMD && defined(__aarch64__)
/* The words of `now` shifted up by `bits`, filled from those of `earlier`. */
#define TWILL_64B66B_DELAY_NEON_(now, earlier, bits) vsriq_n_u64(vshlq_n_u64(now, bits), earlier, 64 - (bits))

TWILL_INLINE_ uint64x2_t twill_64b66b_times_p_neon_(uint64x2_t x, uint64x2_t before)
{
    uint64x2_t x_64 = vextq_u64(before, x, 1);
    return x ^ TWILL_64B66B_DELAY_NEON_(x, x_64, 39) ^ TWILL_64B66B_DELAY_NEON_(x, x_64, 58);
}

TWILL_PRIVATE size_t twill_64b66b_scramble_neon_(uint64_t state, uint8_t *out, const uint8_t *in, size_t words)
{
    const uint64x2_t zero = vdupq_n_u64(0);
    uint64x2_t x0 = zero, x1 = zero, y1 = zero, y2 = zero, seed = vsetq_lane_u64(state ^ state >> 19, zero, 0);
    for (size_t i = 0; i + 2 <= words; i += 2, seed = zero) {
        uint64x2_t a = vreinterpretq_u64_u8(vld1q_u8(in + 8 * i)) ^ seed;
        uint64x2_t b = twill_64b66b_times_p_neon_(a, x0), b_64 = vextq_u64(x1, b, 1), y_192 = vextq_u64(y2, y1, 1);
        uint64x2_t c = b ^ TWILL_64B66B_DELAY_NEON_(b_64, x1, 78 - 64) ^ TWILL_64B66B_DELAY_NEON_(b_64, x1, 116 - 64);
        uint64x2_t y =
            c ^ TWILL_64B66B_DELAY_NEON_(y_192, y2, 232 - 192) ^ TWILL_64B66B_DELAY_NEON_(y1, y_192, 156 - 128);
        vst1q_u8(out + 8 * i, vreinterpretq_u8_u64(y));
        x0 = a, x1 = b, y2 = y1, y1 = y;
    }
    return words & ~(size_t)1;
}

TWILL_PRIVATE size_t twill_64b66b_descramble_neon_(uint64_t state, uint8_t *out, const uint8_t *in, size_t words)
{
    uint64x2_t before = vdupq_n_u64(state << 6);
    for (size_t i = 0; i + 2 <= words; i += 2) {
        uint64x2_t x = vreinterpretq_u64_u8(vld1q_u8(in + 8 * i));
        vst1q_u8(out + 8 * i, vreinterpretq_u8_u64(twill_64b66b_times_p_neon_(x, before)));
        before = x;
    }
    return words & ~(size_t)1;
}
#endif

/* Runs a vector kernel over as many leading words as suits it, and returns how many. */
TWILL_INLINE_ size_t twill_64b66b_scramble_vectors_(bool inverse, uint64_t *state, uint8_t *out, const uint8_t *in,
                                                    size_t words)
{
    size_t done = 0;
#if TWILL_SIMD
    if (words < 16)
        return 0;
    words &= ~(size_t)7;
    uint64_t last_in = twill_load_le64_(in + 8 * (words - 1));
#if defined(__x86_64__)
    if (!inverse && TWILL_CPU_HAS("avx512vbmi2"))
        done = twill_64b66b_scramble_avx512_(*state, out, in, words);
    else if (TWILL_CPU_HAS("avx2"))
        done = (inverse ? twill_64b66b_descramble_avx2_ : twill_64b66b_scramble_avx2_)(*state, out, in, words);
#elif defined(__aarch64__)
    done = (inverse ? twill_64b66b_descramble_neon_ : twill_64b66b_scramble_neon_)(*state, out, in, words);
#endif
    if (done)
        *state = (inverse ? last_in : twill_load_le64_(out + 8 * (words - 1))) >> 6;
#else
    (void)inverse, (void)state, (void)out, (void)in, (void)words;
#endif
    return done;
}

TWILL_INLINE_ uint64_t twill_64b66b_scramble_word_(bool inverse, uint64_t *state, uint64_t word)
{
    return inverse ? twill_64b66b_descramble(state, word) : twill_64b66b_scramble(state, word);
}

TWILL_INLINE_ void twill_64b66b_scramble_words_(bool inverse, uint64_t *state, uint64_t *out, const uint64_t *in,
                                                size_t count)
{
    uint64_t local = *state;
    size_t i = twill_64b66b_scramble_vectors_(inverse, &local, (uint8_t *)out, (const uint8_t *)in, count);
    for (; i < count; i++)
        out[i] = twill_64b66b_scramble_word_(inverse, &local, in[i]);
    *state = local;
}

TWILL_INLINE_ void twill_64b66b_scramble_stream_(bool inverse, uint64_t *state, uint8_t *out, const uint8_t *in,
                                                 size_t bits)
{
    uint64_t local = *state, last = 0;
    size_t words = bits / 64, i = twill_64b66b_scramble_vectors_(inverse, &local, out, in, words);
    for (; i < words; i++)
        twill_store_le64_(out + 8 * i, twill_64b66b_scramble_word_(inverse, &local, twill_load_le64_(in + 8 * i)));
    *state = local;

    unsigned rest = (unsigned)(bits % 64);
    if (!rest)
        return;
    for (unsigned bit = 0; bit < rest; bit += 8)
        last |= (uint64_t)in[8 * words + bit / 8] << bit;
    uint64_t result = twill_64b66b_scramble_word_(inverse, &local, last) & (((uint64_t)1 << rest) - 1);
    *state = (*state << 6 >> rest | (inverse ? last : result) << (64 - rest)) >> 6;
    for (unsigned bit = 0; bit < rest; bit += 8)
        out[8 * words + bit / 8] = (uint8_t)(result >> bit);
}

TWILL_API void twill_64b66b_scramble_bulk(uint64_t *state, uint64_t *out, const uint64_t *in, size_t count)
{
    twill_64b66b_scramble_words_(false, state, out, in, count);
}

TWILL_API void twill_64b66b_descramble_bulk(uint64_t *state, uint64_t *out, const uint64_t *in, size_t count)
{
    twill_64b66b_scramble_words_(true, state, out, in, count);
}

TWILL_API void twill_64b66b_scramble_bits(uint64_t *state, uint8_t *out, const uint8_t *in, size_t bits)
{
    twill_64b66b_scramble_stream_(false, state, out, in, bits);
}

TWILL_API void twill_64b66b_descramble_bits(uint64_t *state, uint8_t *out, const uint8_t *in, size_t bits)
{
    twill_64b66b_scramble_stream_(true, state, out, in, bits);
}

/* ---- Gearbox. Four blocks are 33 bytes, so every fourth block has the same shift. ---- */

/* Writes one word of line: `shift` waiting bits, the header and most of the payload. Returns the rest. */
TWILL_INLINE_ uint64_t twill_64b66b_pack_block_(uint8_t *line, uint64_t waiting, unsigned shift, uint8_t header,
                                                uint64_t payload)
{
    twill_store_le64_(line, waiting | (uint64_t)(header & 3) << shift | payload << (shift + 2));
    return payload >> (62 - shift);
}

/* These pack `fours` times four blocks from a byte boundary. */
#if TWILL_SIMD && defined(__x86_64__)
TWILL_64B66B_AVX2_ void twill_64b66b_pack_avx2_(uint8_t *line, const uint8_t *headers, const uint64_t *payloads,
                                                size_t fours)
{
    const __m256i header_at = _mm256_setr_epi64x(0, 2, 4, 6), up = _mm256_setr_epi64x(2, 4, 6, 8);
    const __m256i down = _mm256_setr_epi64x(64, 62, 60, 58);
    for (; fours; fours--, line += 33, headers += 4, payloads += 4) {
        int four;
        __builtin_memcpy(&four, headers, 4);
        __m256i words = _mm256_loadu_si256((const __m256i_u *)payloads);
        __m256i rest = _mm256_sllv_epi64(_mm256_cvtepu8_epi64(_mm_cvtsi32_si128(four & 0x03030303)), header_at) |
                       _mm256_srlv_epi64(_mm256_permute4x64_epi64(words, 0x90), down);
        _mm256_storeu_si256((__m256i_u *)line, _mm256_sllv_epi64(words, up) | rest);
        line[32] = (uint8_t)(payloads[3] >> 56);
    }
}
#elif TWILL_SIMD && defined(__aarch64__)
TWILL_PRIVATE void twill_64b66b_pack_neon_(uint8_t *line, const uint8_t *headers, const uint64_t *payloads,
                                           size_t fours)
{
    const int64x2_t first_at = vcombine_s64(vdup_n_s64(0), vdup_n_s64(2));
    for (; fours; fours--, line += 33, headers += 4, payloads += 4) {
        uint64x2_t before = vdupq_n_u64(0);
        for (unsigned k = 0; k < 4; k += 2) {
            int64x2_t at = first_at + vdupq_n_s64(2 * k);
            uint64x2_t words = vld1q_u64(payloads + k),
                       two = vcombine_u64(vdup_n_u64(headers[k]), vdup_n_u64(headers[k + 1]));
            uint64x2_t carried = vshlq_u64(vextq_u64(before, words, 1), at - vdupq_n_s64(64));
            vst1q_u8(line + 8 * k, vreinterpretq_u8_u64(vshlq_u64(vsliq_n_u64(two, words, 2), at) | carried));
            before = words;
        }
        line[32] = (uint8_t)(payloads[3] >> 56);
    }
}
#endif

TWILL_PRIVATE void twill_64b66b_pack_fours_(uint8_t *line, const uint8_t *headers, const uint64_t *payloads,
                                            size_t fours)
{
#if TWILL_SIMD && defined(__x86_64__)
    if (TWILL_CPU_HAS("avx2")) {
        twill_64b66b_pack_avx2_(line, headers, payloads, fours);
        return;
    }
#elif TWILL_SIMD && defined(__aarch64__)
    twill_64b66b_pack_neon_(line, headers, payloads, fours);
    return;
#endif
    for (; fours; fours--, line += 33, headers += 4, payloads += 4) {
        uint64_t waiting = twill_64b66b_pack_block_(line, 0, 0, headers[0], payloads[0]);
        waiting = twill_64b66b_pack_block_(line + 8, waiting, 2, headers[1], payloads[1]);
        waiting = twill_64b66b_pack_block_(line + 16, waiting, 4, headers[2], payloads[2]);
        line[32] = (uint8_t)twill_64b66b_pack_block_(line + 24, waiting, 6, headers[3], payloads[3]);
    }
}

/* Writes whole bytes only, and returns how many. `*held` has the `*held_bits` bits that precede and then follow. */
TWILL_PRIVATE size_t twill_64b66b_pack_bytes_(uint8_t *line, uint8_t *held, uint8_t *held_bits, const uint8_t *headers,
                                              const uint64_t *payloads, size_t count)
{
    uint8_t *at = line;
    uint64_t waiting = *held;
    unsigned shift = *held_bits;
    for (size_t i = 0; i < count;) {
        if (shift == 0 && count - i >= 4) {
            size_t fours = (count - i) / 4;
            twill_64b66b_pack_fours_(at, headers + i, payloads + i, fours);
            i += 4 * fours, at += 33 * fours;
            continue;
        }
        waiting = twill_64b66b_pack_block_(at, waiting, shift, headers[i], payloads[i]);
        i++, at += 8, shift += 2;
        if (shift >= 8) {
            *at++ = (uint8_t)waiting;
            waiting >>= 8, shift -= 8;
        }
    }
    *held = (uint8_t)waiting;
    *held_bits = (uint8_t)shift;
    return (size_t)(at - line);
}

TWILL_API void twill_64b66b_pack(uint8_t *line, size_t first_bit, const uint8_t *headers, const uint64_t *payloads,
                                 size_t count)
{
    if (!count)
        return;
    line += first_bit / 8;
    uint8_t held_bits = (uint8_t)(first_bit % 8), held = (uint8_t)(held_bits ? *line & ((1u << held_bits) - 1) : 0);
    line += twill_64b66b_pack_bytes_(line, &held, &held_bits, headers, payloads, count);
    if (held_bits)
        *line = held;
}

/* These take four blocks a step, read up to 7 bytes past them, and return the number of blocks done. */
#if TWILL_SIMD && defined(__x86_64__)
TWILL_64B66B_AVX2_ size_t twill_64b66b_unpack_avx2_(uint8_t *headers, uint64_t *payloads, const uint8_t *line,
                                                    unsigned shift, size_t count)
{
    const __m256i header_at = _mm256_set_epi64x(shift + 6, shift + 4, shift + 2, shift);
    const __m256i down = header_at + _mm256_set1_epi64x(2), up = _mm256_set1_epi64x(64) - down;
    const __m256i gather = _mm256_set_epi64x(-1, 0x0800ffff, -1, 0xffff0800);
    size_t i = 0;
    for (; i + 4 <= count; i += 4, line += 33) {
        __m256i low = _mm256_loadu_si256((const __m256i_u *)line);
        __m256i high = _mm256_loadu_si256((const __m256i_u *)(line + 8));
        _mm256_storeu_si256((__m256i_u *)(payloads + i), _mm256_srlv_epi64(low, down) | _mm256_sllv_epi64(high, up));
        __m256i halves = _mm256_shuffle_epi8(_mm256_srlv_epi64(low, header_at), gather);
        int four = _mm_cvtsi128_si32(_mm256_castsi256_si128(halves) | _mm256_extracti128_si256(halves, 1)) & 0x03030303;
        __builtin_memcpy(headers + i, &four, 4);
    }
    return i;
}
#elif TWILL_SIMD && defined(__aarch64__)
TWILL_PRIVATE size_t twill_64b66b_unpack_neon_(uint8_t *headers, uint64_t *payloads, const uint8_t *line,
                                               unsigned shift, size_t count)
{
    size_t i = 0;
    for (; i + 4 <= count; i += 4, line += 33) {
        for (unsigned k = 0; k < 4; k += 2) {
            int64x2_t header_at = vcombine_s64(vdup_n_s64(shift + 2 * k), vdup_n_s64(shift + 2 * k + 2));
            uint64x2_t low = vreinterpretq_u64_u8(vld1q_u8(line + 8 * k));
            uint64x2_t high = vreinterpretq_u64_u8(vld1q_u8(line + 8 * k + 8));
            uint64x2_t two = vshlq_u64(low, -header_at);
            vst1q_u64(payloads + i + k,
                      vshlq_u64(low, vdupq_n_s64(-2) - header_at) | vshlq_u64(high, vdupq_n_s64(62) - header_at));
            headers[i + k] = (uint8_t)(vgetq_lane_u64(two, 0) & 3);
            headers[i + k + 1] = (uint8_t)(vgetq_lane_u64(two, 1) & 3);
        }
    }
    return i;
}
#endif

TWILL_API void twill_64b66b_unpack(uint8_t *headers, uint64_t *payloads, const uint8_t *line, size_t first_bit,
                                   size_t count)
{
    unsigned shift = (unsigned)(first_bit % 8);
    size_t i = 0;
    line += first_bit / 8;
#if TWILL_SIMD && defined(__x86_64__)
    if (count > 4 && TWILL_CPU_HAS("avx2"))
        i = twill_64b66b_unpack_avx2_(headers, payloads, line, shift, count - 1);
#elif TWILL_SIMD && defined(__aarch64__)
    if (count > 4)
        i = twill_64b66b_unpack_neon_(headers, payloads, line, shift, count - 1);
#endif
    for (line += i / 4 * 33; i < count; i++) {
        uint64_t low = twill_load_le64_(line), high = line[8];
        if (shift == 7)
            high |= (uint64_t)line[9] << 8;
        headers[i] = (uint8_t)(low >> shift & 3);
        payloads[i] = low >> (shift + 2) | high << (62 - shift);
        line += 8 + (shift + 2) / 8;
        shift = (shift + 2) % 8;
    }
}

/* ---- Block lock and hi-BER ---- */

TWILL_PRIVATE bool twill_64b66b_header_valid_(uint8_t header)
{
    return header == TWILL_64B66B_HEADER_DATA || header == TWILL_64B66B_HEADER_CONTROL;
}

/* How many of the first `count` two-bit headers are valid, up to the first that is not. */
TWILL_PRIVATE size_t twill_64b66b_valid_run_(const uint8_t *headers, size_t count)
{
    size_t n = 0;
    for (; count - n >= 8; n += 8) {
        uint64_t eight = twill_load_le64_(headers + n);
        if (~(eight ^ eight >> 1) & TWILL_64B66B_EACH_BYTE_)
            break;
    }
    while (n < count && twill_64b66b_header_valid_(headers[n]))
        n++;
    return n;
}

TWILL_API enum twill_64b66b_error twill_64b66b_lock_init(struct twill_64b66b_lock *lock,
                                                         struct twill_64b66b_config config)
{
    enum twill_64b66b_error error = twill_64b66b_reset_(lock, sizeof *lock, config);
    if (error)
        return error;
    lock->window_ = config.clause == TWILL_64B66B_CLAUSE_49 ? 64 : 1024;
    lock->bad_limit_ = config.clause == TWILL_64B66B_CLAUSE_49 ? 16 : 65;
    return TWILL_64B66B_OK;
}

/* Counts headers that leave a lock standing. */
TWILL_PRIVATE void twill_64b66b_lock_advance_(struct twill_64b66b_lock *lock, size_t count)
{
    if (lock->seen_ + count >= lock->window_)
        lock->bad_ = 0;
    lock->seen_ = (uint32_t)(lock->seen_ + count) & (lock->window_ - 1);
}

TWILL_API bool twill_64b66b_lock_on_header(struct twill_64b66b_lock *lock, uint8_t header)
{
    if (!twill_64b66b_header_valid_(header) && (!lock->locked || ++lock->bad_ == lock->bad_limit_)) {
        lock->counters.slips++;
        lock->counters.losses += lock->locked;
        lock->locked = false;
        lock->seen_ = lock->bad_ = 0;
        return true;
    }
    if (lock->locked) {
        twill_64b66b_lock_advance_(lock, 1);
    } else if (++lock->seen_ == 64) {
        lock->locked = true;
        lock->seen_ = 0;
    }
    return false;
}

TWILL_API enum twill_64b66b_error twill_64b66b_ber_init(struct twill_64b66b_ber *ber, struct twill_64b66b_config config)
{
    enum twill_64b66b_error error = twill_64b66b_reset_(ber, sizeof *ber, config);
    if (error)
        return error;
    ber->window_ = config.ber_window_blocks;
    ber->bad_limit_ = config.ber_bad_headers;
    return TWILL_64B66B_OK;
}

TWILL_PRIVATE void twill_64b66b_ber_restart_(struct twill_64b66b_ber *ber)
{
    ber->high = false;
    ber->seen_ = ber->bad_ = 0;
}

/* Counts headers of which none but the first is bad. */
TWILL_PRIVATE void twill_64b66b_ber_advance_(struct twill_64b66b_ber *ber, size_t count)
{
    if (!ber->window_)
        return;
    while (count >= ber->window_ - ber->seen_) {
        count -= ber->window_ - ber->seen_;
        ber->high = ber->bad_ >= ber->bad_limit_;
        ber->seen_ = ber->bad_ = 0;
    }
    ber->seen_ += (uint32_t)count;
}

TWILL_API void twill_64b66b_ber_on_header(struct twill_64b66b_ber *ber, uint8_t header)
{
    if (!twill_64b66b_header_valid_(header)) {
        ber->counters.bad_headers++;
        if (ber->window_ && ++ber->bad_ == ber->bad_limit_) {
            ber->counters.alarms += !ber->high;
            ber->high = true;
        }
    }
    twill_64b66b_ber_advance_(ber, 1);
}

/* ---- The two ends of a line ---- */

TWILL_API enum twill_64b66b_error twill_64b66b_tx_init(struct twill_64b66b_tx *tx, struct twill_64b66b_config config)
{
    enum twill_64b66b_error error = twill_64b66b_reset_(tx, sizeof *tx, config);
    if (!error)
        tx->scrambler_ = config.scrambler_seed;
    return error;
}

TWILL_API size_t twill_64b66b_tx_blocks(struct twill_64b66b_tx *tx, uint8_t *line, const uint8_t *headers,
                                        const uint64_t *payloads, size_t count)
{
    uint64_t scrambled[64];
    size_t bytes = 0;
    for (size_t i = 0; i < count; i += 64) {
        size_t n = count - i < 64 ? count - i : 64;
        twill_64b66b_scramble_bulk(&tx->scrambler_, scrambled, payloads + i, n);
        bytes += twill_64b66b_pack_bytes_(line + bytes, &tx->held_, &tx->held_bits_, headers + i, scrambled, n);
    }
    return bytes;
}

TWILL_API enum twill_64b66b_error twill_64b66b_rx_init(struct twill_64b66b_rx *rx, struct twill_64b66b_config config)
{
    enum twill_64b66b_error error = twill_64b66b_reset_(rx, sizeof *rx, config);
    if (error)
        return error;
    twill_64b66b_lock_init(&rx->lock, config);
    twill_64b66b_ber_init(&rx->ber, config);
    rx->clause_ = config.clause;
    return TWILL_64B66B_OK;
}

/* Passes unpacked blocks by the lock and the monitor. Stops after a slip, and returns how many it took. */
TWILL_PRIVATE size_t twill_64b66b_rx_judge_(struct twill_64b66b_rx *rx, uint8_t *headers, uint64_t *payloads,
                                            size_t count, bool *slip)
{
    size_t i = 0;
    while (i < count && !*slip) {
        size_t run = rx->lock.locked && !rx->ber.high ? twill_64b66b_valid_run_(headers + i, count - i) : 0;
        if (run) {
            twill_64b66b_lock_advance_(&rx->lock, run);
            twill_64b66b_ber_advance_(&rx->ber, run);
            twill_64b66b_descramble_bulk(&rx->descrambler_, payloads + i, payloads + i, run);
            i += run;
            continue;
        }
        if (rx->lock.locked)
            twill_64b66b_ber_on_header(&rx->ber, headers[i]);
        *slip = twill_64b66b_lock_on_header(&rx->lock, headers[i]);
        if (*slip)
            twill_64b66b_ber_restart_(&rx->ber);
        payloads[i] = twill_64b66b_descramble(&rx->descrambler_, payloads[i]);
        if (!rx->lock.locked || rx->ber.high)
            twill_64b66b_local_fault(rx->clause_, headers + i, payloads + i, 1);
        i++;
    }
    return i;
}

/* Takes every whole block from bit `*at` up to bit `end`. A slip may leave `*at` one past the end. */
TWILL_PRIVATE size_t twill_64b66b_rx_span_(struct twill_64b66b_rx *rx, uint8_t *headers, uint64_t *payloads,
                                           const uint8_t *line, size_t *at, size_t end)
{
    size_t total = 0;
    while (*at + 66 <= end) {
        size_t count = rx->lock.locked ? (end - *at) / 66 : 1;
        bool slip = false;
        twill_64b66b_unpack(headers + total, payloads + total, line, *at, count);
        count = twill_64b66b_rx_judge_(rx, headers + total, payloads + total, count, &slip);
        total += count;
        *at += 66 * count + slip;
    }
    return total;
}

TWILL_API size_t twill_64b66b_rx_blocks(struct twill_64b66b_rx *rx, uint8_t *headers, uint64_t *payloads,
                                        const uint8_t *line, size_t line_bytes)
{
    size_t total = 0;
    while (line_bytes) {
        /* A block that began in an earlier call is completed in `held_`; all others are read in place. */
        const uint8_t *from = line;
        size_t at = rx->first_bit_, held = rx->held_bytes_, taken = line_bytes < 4096 ? line_bytes : 4096;
        if (held) {
            size_t missing = (at + 66 + 7) / 8 - held;
            taken = taken < missing ? taken : missing;
            __builtin_memcpy(rx->held_ + held, line, taken);
            from = rx->held_;
        }
        size_t end = held + taken;
        total += twill_64b66b_rx_span_(rx, headers + total, payloads + total, from, &at, 8 * end);
        size_t left = end - at / 8;
        rx->first_bit_ = (uint8_t)(at % 8);
        if (left <= taken && taken < line_bytes) { /* what is left can be read again in place */
            taken -= left;
            left = 0;
        }
        __builtin_memmove(rx->held_, from + at / 8, left);
        rx->held_bytes_ = (uint8_t)left;
        line += taken;
        line_bytes -= taken;
    }
    return total;
}

#endif
