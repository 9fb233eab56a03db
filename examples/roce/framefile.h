/* Files of Ethernet frames: hex, one frame a line, or a capture. */
#ifndef EXAMPLES_ROCE_FRAMEFILE_H
#define EXAMPLES_ROCE_FRAMEFILE_H

#include "common/capture.h"
#include "common/lines.h"

struct frame_reader {
    const char *name;
    FILE *file;
    struct capture *capture; /* null for hex */
    struct lines lines;
    const char *next_line; /* read already, to find the end of a dump */
    uint64_t count;
    uint8_t bytes[LINES_LONGEST / 2];
};

struct frame_writer {
    FILE *file;
    bool is_pcap;
};

/* Tells the form from the first bytes. Bad input ends the program, with the line or frame and the cause. */
void frame_reader_open(struct frame_reader *reader, const char *path);
bool frame_reader_next(struct frame_reader *reader, struct capture_frame *frame);
void frame_reader_close(struct frame_reader *reader);

/* Hex on standard output if `pcap_path` is null. Nothing appears before outfile_commit(writer.file). */
struct frame_writer frame_writer_open(const char *pcap_path);
void frame_write(struct frame_writer writer, uint64_t time_ns, const uint8_t *frame, size_t bytes);

#endif
