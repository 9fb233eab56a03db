#include <inttypes.h>
#include <string.h>
#include <strings.h>
#include <twill/phy/pcs_config.h>
#include <twill/phy/prbs.h>
#include <twill/phy/rsfec.h>

#include "common/outfile.h"
#include "common/progress.h"
#include "job.h"

static const char help[] =
    "usage: examples/run linecode CODE encode|decode [FILE] [OPTION...]\n"
    "\n"
    "Turns hex text into hex text, a record a line: vectors for an RTL test bench. Reads standard input without FILE.\n"
    "What is sent first stands on the left of a line, and in bit 0 of a word. A line may have up to 1 MiB.\n"
    "\n"
    "CODE                      encode reads                       and writes (decode is the reverse)\n"
    "8b10b                     bytes; control as 1bc or K28.5     10-bit groups\n"
    "64b66b, 64b66b-82         txc txd (Clause 49, Clause 82)     sync payload: 01 is data, 10 is control\n"
    "256b257b-91, -119         four lines of sync payload         a 257-bit word\n"
    "firecode                  32 lines of sync payload           66 words of 32 bits\n"
    "rs544 rs528 rs272 rs271   a message, in 10-bit symbols       a codeword\n"
    "hamming128                120 binary digits                  128 binary digits\n"
    "pam4, pam4-precoded       bytes                              symbols 0 to 3\n"
    "prbs7 (9 11 13 15 23 31)  nothing                            words; decode writes the bits that are wrong\n"
    "prbs13q prbs31q ssprq     nothing                            symbols; decode writes (got - wanted) mod 4\n"
    "  jp03a jp03b\n"
    "pcs-10g (25g 40g 100g     a frame, in bytes                  a word for each physical lane\n"
    "  100g-rs528 100g-rs544 200g 400g 800g 1600g)\n"
    "\n"
    "  -o FILE               the output (standard output)\n"
    "  --readmemh            one word a line for $readmemh: {txc, txd}, {payload, sync}, {last, byte} of a frame\n"
    "                        Such files are read without the option, with @addresses and /* comments */ too.\n"
    "  --offsets yes|no      pam4, pcs encode: whether the bytes are a hex dump with offsets, where that does not "
    "show\n"
    "  --seed N              the state of the scrambler, PRBS or precoder; 0x for hex (all ones; precoder 0)\n"
    "  --positive            8b10b: start at positive disparity\n"
    "  --no-scramble         64b66b: plain payloads, as 256b257b-119 takes them\n"
    "  --no-sequence         64b66b: each line alone, without the sequence machine\n"
    "  --scramble            256b257b-119: scramble all 257 bits\n"
    "  --width BITS          prbs, pcs: of a word, 1 to 64 (64)\n"
    "  --count N             patterns: words or symbols to write (16 words; a period, or 65536 symbols of prbs31q)\n"
    "  --skip N              patterns: bits or symbols to leave out first (0)\n"
    "  --lock                prbs decode: find the phase in the input, and print only counts\n"
    "  --lanes N             pcs: physical lanes (one for each PCS lane); those of 200G multiplex symbols\n"
    "  --marker-period N     pcs: in steps, 2 to 65536 (the standard's, 1024 to 8192)\n"
    "  --lead-in N           pcs encode: idle steps before the first frame (enough for a receiver to lock)\n"
    "  --lane-order LIST     pcs encode: the PCS lanes in the order of multiplexing, between commas\n"
    "  --delay LIST          pcs encode: bits by which each physical lane is late\n"
    "  --errors-ppb N        pcs encode: random wrong bits in each 10^9 (0)\n"
    "  --burst-ppb N         pcs encode: how many in 10^9 of those spread to the next PAM4 symbol, and so on (0)\n"
    "  --last-markers WHICH  pcs-100g-rs528, -rs544 encode: PCS lanes 17 to 19 send their own, or a copy of lane 16's\n"
    "                        (own for rs544 on two lanes or one, else copy)\n"
    "  --stage STAGE         pcs encode: write blocks or codewords in place of lanes\n"
    "\n"
    "Exit status: 0 good; 1 something did not decode, and stands as 'fail' or as the code's own error mark;\n"
    "2 bad usage or input, and nothing was written.\n";

struct family {
    coder *encode, *decode;
    const char *options, *encode_options, *decode_options; /* each name is followed by a space */
};

static const struct family family_8b10b = {encode_8b10b, decode_8b10b, "--positive ", "", ""};
static const struct family family_64b66b = {encode_64b66b, decode_64b66b, "--seed --no-scramble --no-sequence ", "",
                                            ""};
static const struct family family_91 = {encode_256b257b, decode_256b257b, "", "", "--seed "};
static const struct family family_119 = {encode_256b257b, decode_256b257b, "--scramble --seed ", "", ""};
static const struct family family_firecode = {encode_firecode, decode_firecode, "", "", ""};
static const struct family family_rs = {encode_rs, decode_rs, "", "", ""};
static const struct family family_hamming = {encode_hamming, decode_hamming, "", "", ""};
static const struct family family_pam4 = {encode_pam4, decode_pam4, "", "--offsets ", ""};
static const struct family family_precoded = {encode_pam4, decode_pam4, "--seed ", "--offsets ", ""};
static const struct family family_prbs = {encode_prbs, decode_prbs, "--seed --width --skip ", "--count ", "--lock "};
static const struct family family_prbsq = {encode_pattern, decode_pattern, "--seed --skip ", "--count ", ""};
static const struct family family_pattern = {encode_pattern, decode_pattern, "--skip ", "--count ", ""};
static const struct family family_pcs = {
    encode_pcs, decode_pcs, "--seed --width --lanes --marker-period ",
    "--lead-in --lane-order --delay --errors-ppb --burst-ppb --last-markers --stage --offsets ", ""};

static const struct code {
    const char *name;
    const struct family *family;
    int variant;
} codes[] = {
    {"8b10b", &family_8b10b, 0},
    {"64b66b", &family_64b66b, TWILL_64B66B_CLAUSE_49},
    {"64b66b-49", &family_64b66b, TWILL_64B66B_CLAUSE_49},
    {"64b66b-82", &family_64b66b, TWILL_64B66B_CLAUSE_82},
    {"256b257b-91", &family_91, 91},
    {"256b257b-119", &family_119, 119},
    {"firecode", &family_firecode, 0},
    {"rs544", &family_rs, TWILL_RSFEC_544_514},
    {"rs528", &family_rs, TWILL_RSFEC_528_514},
    {"rs272", &family_rs, TWILL_RSFEC_272_258},
    {"rs271", &family_rs, TWILL_RSFEC_271_257},
    {"hamming128", &family_hamming, 0},
    {"pam4", &family_pam4, false},
    {"pam4-precoded", &family_precoded, true},
    {"prbs7", &family_prbs, 7},
    {"prbs9", &family_prbs, 9},
    {"prbs11", &family_prbs, 11},
    {"prbs13", &family_prbs, 13},
    {"prbs15", &family_prbs, 15},
    {"prbs23", &family_prbs, 23},
    {"prbs31", &family_prbs, 31},
    {"prbs13q", &family_prbsq, TWILL_PRBS_13Q},
    {"prbs31q", &family_prbsq, TWILL_PRBS_31Q},
    {"ssprq", &family_pattern, TWILL_PRBS_SSPRQ},
    {"jp03a", &family_pattern, TWILL_PRBS_JP03A},
    {"jp03b", &family_pattern, TWILL_PRBS_JP03B},
    {"pcs-10g", &family_pcs, TWILL_PCS_10G},
    {"pcs-25g", &family_pcs, TWILL_PCS_25G},
    {"pcs-40g", &family_pcs, TWILL_PCS_40G},
    {"pcs-100g", &family_pcs, TWILL_PCS_100G},
    {"pcs-100g-rs528", &family_pcs, TWILL_PCS_100G_RS528},
    {"pcs-100g-rs544", &family_pcs, TWILL_PCS_100G_RS544},
    {"pcs-200g", &family_pcs, TWILL_PCS_200G},
    {"pcs-400g", &family_pcs, TWILL_PCS_400G},
    {"pcs-800g", &family_pcs, TWILL_PCS_800G},
    {"pcs-1600g", &family_pcs, TWILL_PCS_1600G},
    {"pcs-1.6t", &family_pcs, TWILL_PCS_1600G},
    {NULL, NULL, 0},
};

/* Those that only some codes have. */
static struct option {
    const char *name;
    bool has_value;
    const char *text;
} options[] = {
    {"--positive", false, NULL},     {"--no-scramble", false, NULL},
    {"--no-sequence", false, NULL},  {"--scramble", false, NULL},
    {"--lock", false, NULL},         {"--seed", true, NULL},
    {"--width", true, NULL},         {"--count", true, NULL},
    {"--skip", true, NULL},          {"--lanes", true, NULL},
    {"--marker-period", true, NULL}, {"--lead-in", true, NULL},
    {"--lane-order", true, NULL},    {"--delay", true, NULL},
    {"--errors-ppb", true, NULL},    {"--burst-ppb", true, NULL},
    {"--last-markers", true, NULL},  {"--stage", true, NULL},
    {"--offsets", true, NULL},       {NULL, false, NULL},
};

const char *option_text(const char *name)
{
    const struct option *option = options;
    while (option->name && strcmp(option->name, name) != 0)
        option++;
    return option->text;
}

uint64_t option_number(const char *name, uint64_t otherwise, uint64_t lowest, uint64_t highest)
{
    const char *text = option_text(name);
    uint64_t value = otherwise;
    if (text && (!parse_unsigned(text, &value) || value < lowest || value > highest))
        cli_refuse("%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", name, lowest, highest, text);
    return value;
}

static bool take_option(void)
{
    for (struct option *option = options; option->name; option++) {
        bool given = false;
        if (option->has_value ? cli_text(option->name, &option->text) : cli_flag(option->name, &given)) {
            option->text = given ? "" : option->text;
            return true;
        }
    }
    return false;
}

static const struct code *find_code(const char *name)
{
    for (const struct code *code = codes; code->name; code++)
        if (!strcasecmp(code->name, name))
            return code;
    if (!strcasecmp(name, "256b257b"))
        cli_refuse("256b257b has two forms: take 256b257b-91 (25G to 100G) or 256b257b-119 (200G and up)");
    cli_refuse("there is no code '%s' (--help lists the codes)", name);
}

static void refuse_idle_options(const struct code *code, bool encoding)
{
    const struct family *family = code->family;
    for (const struct option *option = options; option->name; option++) {
        char listed[32];
        snprintf(listed, sizeof listed, "%s ", option->name);
        if (option->text && !strstr(family->options, listed) &&
            !strstr(encoding ? family->encode_options : family->decode_options, listed))
            cli_refuse("%s does not apply to %s %s", option->name, code->name, encoding ? "encode" : "decode");
    }
    if (option_text("--seed") &&
        (option_text("--no-scramble") || (family == &family_119 && !option_text("--scramble"))))
        cli_refuse("--seed does not apply while the scrambler is off");
}

int main(int argc, char **argv)
{
    struct job job = {0};
    const char *name = NULL, *verb = NULL, *output_path = "-";
    cli_start("linecode", help, argc, argv);
    while (cli_more())
        if (!cli_text("-o", &output_path) && !cli_flag("--readmemh", &job.readmemh) && !take_option())
            cli_operand(!name ? &name : !verb ? &verb : &job.path);
    if (!name) {
        fputs(help, stderr);
        return EXIT_BAD_INPUT;
    }

    const struct code *code = find_code(name);
    bool encoding = verb && !strcasecmp(verb, "encode");
    if (!encoding && (!verb || strcasecmp(verb, "decode") != 0))
        cli_refuse("encode or decode must follow %s", name);
    refuse_idle_options(code, encoding);

    job.variant = code->variant;
    job.output = outfile_open(output_path);
    (encoding ? code->family->encode : code->family->decode)(&job);
    end_line(&job);
    if (job.readmemh && job.words)
        fprintf(job.output, "// %" PRIu64 " words of %u bits\n", job.words, job.word_bits);
    progress_clear();
    outfile_commit(job.output);
    if (job.input.file)
        lines_close(&job.input);
    return cli_finish(job.failures ? EXIT_CHECK_FAILED : 0);
}
