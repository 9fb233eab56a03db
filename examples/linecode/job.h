/* One run of linecode, and the text that every code reads and writes. Whatever reads refuses bad input itself. */
#ifndef LINECODE_JOB_H
#define LINECODE_JOB_H

#include "common/cli.h"
#include "common/lines.h"

struct job {
    int variant; /* of the code: a clause, an order, a rate */
    const char *path;
    bool readmemh;

    struct lines input; /* opened by the first next_record() */
    char *cursor;
    bool keeps_line; /* the next record begins with what is left of this line */
    bool has_addresses, spans_lines;
    uint64_t next_address;
    unsigned long comment_line; /* on which an open block comment began */
    unsigned long failures;

    FILE *output;
    bool line_begun;
    unsigned word_bits; /* of each word written */
    uint64_t words;
};

typedef void coder(struct job *job);
coder encode_8b10b, decode_8b10b, encode_64b66b, decode_64b66b, encode_256b257b, decode_256b257b;
coder encode_rs, decode_rs, encode_firecode, decode_firecode, encode_pam4, decode_pam4;
coder encode_hamming, decode_hamming;
coder encode_prbs, decode_prbs, encode_pattern, decode_pattern, encode_pcs, decode_pcs;

/* Options by name. The text is NULL if the option was not given. */
const char *option_text(const char *name);
uint64_t option_number(const char *name, uint64_t otherwise, uint64_t lowest, uint64_t highest);

/* A record is a line, and its fields lie between spaces, commas or semicolons. */
bool next_record(struct job *job);
bool more_fields(struct job *job);
const char *next_field(struct job *job, const char *what);
void end_of_record(struct job *job, const char *form);
bool is_last_field(struct job *job);
/* Of the next field, or 0 if it is not hex. */
size_t field_digits(struct job *job);

/* A memory file, as --readmemh writes it, has a word a line or else @addresses. has_word goes on into its next line
 * until a record has the `wanted` words; elsewhere it is more_fields. is_memory_word: the next field is a record of so
 * many bits, in one word. */
bool has_word(struct job *job, size_t taken, size_t wanted);
bool is_memory_word(struct job *job, unsigned bits);

/* A hex number of at most `bits` bits. The wide form stores it with bit 0 in byte 0. */
uint64_t parse_hex(struct job *job, const char *field, const char *what, unsigned bits);
uint64_t read_hex(struct job *job, const char *what, unsigned bits);
void read_wide_hex(struct job *job, const char *what, uint8_t *value, unsigned bits);

/* The rest of the record, as bytes or as PAM4 symbols, which need no spaces. A memory file gives `unit` symbols. A
 * result that is returned is valid until the next call. */
size_t read_plain_bytes(struct job *job, uint8_t *bytes);
uint8_t *read_symbols(struct job *job, size_t *count, size_t unit);
/* Bytes that may be a whole hex dump instead; and those of a frame, which may be words of {last, byte} too. */
uint8_t *read_bytes(struct job *job, size_t *count);
uint8_t *read_frame(struct job *job, size_t *count);

/* The rest of the record as exactly `bits` binary digits, the first sent on the left. */
void read_binary(struct job *job, const char *what, uint8_t *value, unsigned bits);

/* Words go between spaces, or for $readmemh on a line each. */
void write_hex(struct job *job, uint64_t value, unsigned bits);
void write_wide_hex(struct job *job, const uint8_t *value, unsigned bits);
/* For $readmemh this too is a hex word, with the first bit sent in bit 0. */
void write_binary(struct job *job, const uint8_t *value, unsigned bits);
void end_line(struct job *job);
/* "fail", or for $readmemh as many words of x as would have stood there. */
void write_failed(struct job *job, size_t words, unsigned bits);

/* Reports something that did not decode, and makes the exit status 1. Line 0 means the input as a whole. */
__attribute__((format(printf, 3, 4))) void note_failure(struct job *job, unsigned long line, const char *format, ...);

#endif
