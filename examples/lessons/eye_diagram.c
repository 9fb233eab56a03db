/* From bits to PAM4. A wire smears each symbol into the next ones, and adds noise. Laying many symbols over each other
 * gives an eye diagram: while there are gaps between the levels, the eyes, a threshold can tell the levels apart. */
#include <math.h>
#include <twill/phy/pam4.h>

#include "common/cli.h"
#include "common/outfile.h"
#include "common/rng.h"

static const char help[] = "usage: examples/run eye_diagram [--smear X] [--noise X] [-o FILE]\n\n"
                           "Sends random bits as two levels and as four, and draws the eyes.\n\n"
                           "  --smear X   the share of each sample that lingers in the next (0.25)\n"
                           "  --noise X   its standard deviation, where the levels span -96 to 96 (3)\n"
                           "  -o FILE     the picture, as SVG (eye_diagram.svg)\n";

enum {
    BYTES = 25000,
    SYMBOLS = 4 * BYTES,
    STEP = 32,
    TRACES = 150,
    PANEL_WIDTH = 270
};

struct signal {
    const char *name;
    bool pam4, equalised;
    uint8_t bits[BYTES];
    int8_t sent[SYMBOLS], received[SYMBOLS];
};

static double smear = 0.25, noise = 3;

static double gaussian(struct rng *rng)
{
    double radius = sqrt(-2 * log(1 - rng_real(rng)));
    return radius * cos(2 * M_PI * rng_real(rng));
}

static void cross_wire(struct signal *signal)
{
    struct rng rng = {1};
    rng_fill(&rng, signal->bits, BYTES);
    for (size_t i = 0; i < BYTES && !signal->pam4; i++)
        signal->bits[i] &= 0x55; /* the pairs 00 and 10 are the outer levels */
    twill_pam4_map(signal->sent, signal->bits, BYTES, twill_pam4_levels_even(STEP));

    double voltage = 0, previous = 0;
    for (size_t i = 0; i < SYMBOLS; i++) {
        voltage = (1 - smear) * signal->sent[i] + smear * voltage;
        double sample = voltage + noise * gaussian(&rng);
        double cleaned = (sample - smear * previous) / (1 - smear);
        previous = sample;
        signal->received[i] = (int8_t)lround(fmax(-127, fmin(127, signal->equalised ? cleaned : sample)));
    }
}

/* The narrowest gap between the samples of two neighbouring levels. */
static int eye_height(const struct signal *signal)
{
    int lowest[4] = {127, 127, 127, 127}, highest[4] = {-127, -127, -127, -127}, height = 255;
    for (size_t i = 0; i < SYMBOLS; i++) {
        int level = (signal->sent[i] / STEP + 3) / 2, sample = (int)signal->received[i];
        lowest[level] = sample < lowest[level] ? sample : lowest[level];
        highest[level] = sample > highest[level] ? sample : highest[level];
    }
    for (int below = 0, stride = signal->pam4 ? 1 : 3; below < 3; below += stride)
        if (lowest[below + stride] - highest[below] < height)
            height = lowest[below + stride] - highest[below];
    return height;
}

static int wrong_bits(const struct signal *signal)
{
    static uint8_t bits[BYTES];
    struct twill_pam4_thresholds thresholds = {{0, 0, 0}};
    int step = signal->equalised ? STEP : (int)lround(STEP * (1 - smear));
    if (signal->pam4)
        thresholds = twill_pam4_thresholds_between(twill_pam4_levels_even(step));
    twill_pam4_slice(bits, signal->received, BYTES, thresholds);
    int wrong = 0;
    for (size_t i = 0; i < BYTES; i++)
        wrong += __builtin_popcount(bits[i] ^ signal->bits[i]);
    return wrong;
}

/* Each trace is three samples, joined by smooth curves. The slicer looks at the dashed line. */
static void draw(FILE *file, const struct signal *signal, int panel)
{
    fprintf(file, "<g transform='translate(%d 160)'><text x='135' y='-135'>%s</text>\n", panel * PANEL_WIDTH,
            signal->name);
    for (size_t i = 0; i < TRACES; i++) {
        const int8_t *y = &signal->received[3 * i];
        fprintf(file, "<path d='M15 %dC75 %d 75 %d 135 %dS195 %d 255 %d'/>\n", -y[0], -y[0], -y[1], -y[1], -y[2],
                -y[2]);
    }
    fputs("<line x1='135' x2='135' y1='-120' y2='120' stroke='#c33' stroke-dasharray='4'/></g>\n", file);
}

int main(int argc, char **argv)
{
    const char *path = "eye_diagram.svg";
    cli_start("eye_diagram", help, argc, argv);
    while (cli_more())
        if (!cli_real("--smear", &smear, 0, 0.9) && !cli_real("--noise", &noise, 0, 100) && !cli_text("-o", &path))
            cli_operand(NULL);

    FILE *file = outfile_open(path), *report = outfile_is_stdout(path) ? stderr : stdout;
    fprintf(file,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='295' font-family='sans-serif' "
            "text-anchor='middle'>\n<style>path{fill:none;stroke:#16a;stroke-opacity:.3}</style>\n"
            "<rect width='100%%' height='100%%' fill='white'/>\n",
            3 * PANEL_WIDTH);
    static const char *const names[] = {"two levels", "four levels", "four levels, equalised"};
    static struct signal signal;
    fprintf(report, "%-23s %9s %11s %11s\n", "", "bits sent", "eye height", "bits wrong");
    for (int panel = 0; panel < 3; panel++) {
        signal.name = names[panel];
        signal.pam4 = panel > 0;
        signal.equalised = panel == 2;
        cross_wire(&signal);
        draw(file, &signal, panel);
        fprintf(report, "%-23s %9d %11d %11d\n", signal.name, signal.pam4 ? 2 * SYMBOLS : SYMBOLS, eye_height(&signal),
                wrong_bits(&signal));
    }
    fputs("</svg>\n", file);
    outfile_commit(file);
    fputs("\nEach row takes the same time on the wire. The eye's height is the least gap between two levels:\n"
          "below 0 they overlap, and no threshold gets every bit right.\n",
          report);
    if (report == stdout)
        printf("The picture is in %s.\n", path);
    return cli_finish(0);
}
