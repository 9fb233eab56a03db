/* One SVG file of plots, each below the last. */
#ifndef EXAMPLES_BER_PANELS_H
#define EXAMPLES_BER_PANELS_H

#include <stdio.h>

enum {
    PLOT_WIDTH = 800,
    PLOT_HEIGHT = 380,
    PANEL_HEIGHT = PLOT_HEIGHT + 70
};

static inline void panels_begin(FILE *file, size_t count)
{
    fprintf(file,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%zu\" viewBox=\"0 0 %d %zu\">\n"
            "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n",
            PLOT_WIDTH, count * PANEL_HEIGHT, PLOT_WIDTH, count * PANEL_HEIGHT);
}

static inline void panel_begin(FILE *file, size_t index)
{
    fprintf(file, "<g transform=\"translate(0 %zu)\">\n", index * PANEL_HEIGHT);
}

static inline void panel_end(FILE *file) { fputs("</g>\n", file); }

static inline void panels_end(FILE *file) { fputs("</svg>\n", file); }

#endif
