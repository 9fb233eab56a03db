#include "framefile.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "common/cli.h"
#include "common/hexdump.h"
#include "common/outfile.h"
#include "common/pcapwrite.h"

/* A pipe cannot be read twice, so it goes to a temporary file first. */
static FILE *open_seekable(const char *path, const char *name)
{
    FILE *file = cli_open(path);
    if (ftell(file) == 0)
        return file;
    FILE *copy = tmpfile();
    char block[4096];
    for (size_t bytes; copy && (bytes = fread(block, 1, sizeof block, file)) > 0;)
        fwrite(block, 1, bytes, copy);
    if (!copy || ferror(file) || ferror(copy) || fseek(copy, 0, SEEK_SET))
        cli_refuse("%s: %s", name, strerror(errno));
    return copy;
}

static bool starts_as_capture(FILE *file)
{
    static const char *const magics[] = {"\xd4\xc3\xb2\xa1", "\xa1\xb2\xc3\xd4", "\x4d\x3c\xb2\xa1", "\xa1\xb2\x3c\x4d",
                                         "\n\r\r\n"};
    char start[4] = "";
    bool found = false;
    if (fread(start, 1, sizeof start, file) == sizeof start)
        for (size_t i = 0; i < sizeof magics / sizeof *magics; i++)
            found |= memcmp(start, magics[i], sizeof start) == 0;
    rewind(file);
    return found;
}

void frame_reader_open(struct frame_reader *reader, const char *path)
{
    reader->name = strcmp(path, "-") == 0 ? "standard input" : path;
    reader->file = open_seekable(path, reader->name);
    cli_refuse_compressed(reader->file, reader->name);
    reader->next_line = NULL;
    reader->capture = starts_as_capture(reader->file) ? capture_open(reader->file) : NULL;
    reader->count = 0;
    if (reader->capture)
        return;
    char same_file[32];
    snprintf(same_file, sizeof same_file, "/dev/fd/%d", fileno(reader->file));
    lines_open(&reader->lines, same_file, 0);
    reader->lines.name = reader->name;
}

static unsigned digit_value(char digit)
{
    return (unsigned)(isdigit((unsigned char)digit) ? digit - '0' : tolower((unsigned char)digit) - 'a' + 10);
}

/* Bytes may be run together, or set apart by spaces, commas or colons, with or without 0x. */
static size_t parse_hex(struct frame_reader *reader, const char *line)
{
    size_t count = 0;
    for (const char *at = line; *(at += strspn(at, " ,:")) != '\0'; at += 2) {
        if (at[0] == '0' && tolower((unsigned char)at[1]) == 'x')
            at += 2;
        if (!isxdigit((unsigned char)at[0]) || !isxdigit((unsigned char)at[1]))
            lines_refuse(&reader->lines, "byte %zu is not two hex digits", count + 1);
        reader->bytes[count++] = (uint8_t)(digit_value(at[0]) << 4 | digit_value(at[1]));
    }
    if (count < 14)
        lines_refuse(&reader->lines, "%zu bytes are too few for an Ethernet frame; put each frame on one line", count);
    return count;
}

static size_t parse_dump(struct frame_reader *reader, const char *line)
{
    struct hexdump dump = {.bytes = reader->bytes, .room = sizeof reader->bytes};
    bool is_sure = hexdump_starts(line) == HEXDUMP_YES;
    hexdump_take(&dump, &reader->lines, line);
    for (; (reader->next_line = lines_next(&reader->lines)) && hexdump_goes_on(reader->next_line); is_sure = true)
        hexdump_take(&dump, &reader->lines, reader->next_line);
    if (!is_sure)
        lines_refuse(&reader->lines,
                     "the zeros before this may be an offset or bytes; set bytes apart, or end an offset with :");
    return dump.count;
}

bool frame_reader_next(struct frame_reader *reader, struct capture_frame *frame)
{
    if (reader->capture) {
        bool found = capture_next(reader->capture, frame);
        if (!found && capture_error(reader->capture))
            cli_refuse("%s: %s", reader->name, capture_error(reader->capture));
        return found;
    }
    const char *line = reader->next_line ? reader->next_line : lines_next(&reader->lines);
    reader->next_line = NULL;
    if (!line)
        return false;
    size_t bytes = hexdump_starts(line) ? parse_dump(reader, line) : parse_hex(reader, line);
    *frame = (struct capture_frame){.number = ++reader->count,
                                    .link_type = CAPTURE_ETHERNET,
                                    .data = reader->bytes,
                                    .present_bytes = bytes,
                                    .wire_bytes = bytes};
    return true;
}

void frame_reader_close(struct frame_reader *reader)
{
    if (reader->capture)
        capture_close(reader->capture);
    else
        lines_close(&reader->lines);
    fclose(reader->file);
}

struct frame_writer frame_writer_open(const char *pcap_path)
{
    struct frame_writer writer = {outfile_open(pcap_path ? pcap_path : "-"), pcap_path != NULL};
    if (writer.is_pcap)
        pcap_write_header(writer.file);
    return writer;
}

void frame_write(struct frame_writer writer, uint64_t time_ns, const uint8_t *frame, size_t bytes)
{
    if (writer.is_pcap) {
        pcap_write_frame(writer.file, time_ns, frame, bytes);
        return;
    }
    for (size_t i = 0; i < bytes; i++) {
        putc_unlocked("0123456789abcdef"[frame[i] >> 4], writer.file);
        putc_unlocked("0123456789abcdef"[frame[i] & 15], writer.file);
    }
    putc_unlocked('\n', writer.file);
}
