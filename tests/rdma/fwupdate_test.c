#include "../support/data.h"
#include "fwupdate_flash.h"

enum {
    IMAGE_BYTES = 301,
    MCC = 0x9062,
    MCDA = 0x9063,
    NO_ANSWER = -1
};

static struct board board;
static struct twill_fwupdate_sender sender;
static uint8_t image[BANK_BYTES + 1], mad[TWILL_MAD_BYTES], *const reg = mad + 52;
static uint64_t now_ns;
static bool slow; /* the device leaves its jobs for later */

static bool serve(uint8_t *request)
{
    if (!twill_fwupdate_device_on_mad(&board.device, now_ns, request, TWILL_MAD_BYTES))
        return false;
    while (!slow && board_work(&board)) {
    }
    twill_fwupdate_device_answer(&board.device, request);
    return board.power != 0;
}

static void start_sender(uint8_t version, uint32_t bytes)
{
    make_image(image, bytes, version);
    struct twill_fwupdate_sender_config config = twill_fwupdate_sender_config_default(image, bytes);
    config.first_id = 0xfffffffc;
    CHECK(!twill_fwupdate_sender_init(&sender, config));
}

/* One request and its answer, on a clean link. False once the sender has finished. */
static bool step(void)
{
    if (sender.finished)
        return false;
    uint64_t deadline_ns = twill_fwupdate_sender_deadline_ns(&sender);
    now_ns = deadline_ns > now_ns ? deadline_ns : now_ns;
    if (twill_fwupdate_sender_next_mad(&sender, now_ns, mad) && serve(mad))
        CHECK(twill_fwupdate_sender_on_mad(&sender, now_ns, mad, sizeof mad));
    return true;
}

static enum twill_fwupdate_error finish(void)
{
    while (step()) {
    }
    return sender.error;
}

static enum twill_fwupdate_error update(uint8_t version, uint32_t bytes)
{
    start_sender(version, bytes);
    return finish();
}

static bool boots(uint8_t version)
{
    return board_boot(&board) && board_can_boot(&board, 0) && board_choice(&board, 0).version == version;
}

/* -- The recorded burn -- */

static bool read_request(FILE *file)
{
    const char *line = data_next_line(file);
    for (size_t i = 0; line && i < sizeof mad; i++)
        mad[i] = (uint8_t)strtoul((char[]){line[2 * i], line[2 * i + 1], 0}, NULL, 16);
    return line;
}

/* What mstflint's source demands of each answer: fw_comps_mgr.cpp for the states. */
static void check_answer_to_mstflint(const uint8_t *request)
{
    unsigned attribute = request[16] << 8 | request[17], number = request[36] << 8 | request[37];
    CHECK(mad[3] == 0x81 && !memcmp(mad + 8, request + 8, 16));
    CHECK_EQ(mad[5], attribute == 0x51 ? 0x0c : 0);
    CHECK(attribute != 0x50 || twill_mad_get_bits(mad + 32, 0, 32) == 0x24d);
    CHECK(attribute != 0x17 || twill_mad_get_bits(mad + 160, 0, 32) >> 20 & 1);
    if (attribute != 0xff52)
        return;
    CHECK(mad[38] == (request[38] | 0x80) && !memcmp(mad + 48, request + 48, 4));
    CHECK_EQ(mad[34], number == 0x402d || number == 0x9024 || number == 0x9064 ? 4 : 0);
    if (number == 0x907f && !reg[3])
        CHECK(!memcmp(reg + 8, "\0\0\0\x1f\0\0\0\0\0\0\0\1\0\0\0\0", 16));
    if (number == 0x9060)
        CHECK(reg[0] >> 7 == reg[3] && reg[7] == (reg[3] ? 0xc : 1));
    if (number == 0x9061 && !reg[11])
        CHECK(!memcmp(reg + 32, "\0\0\4\0\x20\0\0\x80", 8) && reg[27] == 3);
    if (number == 0x9020)
        CHECK(!memcmp(reg + 2, "\xcf\x08", 2) && !memcmp(reg + 10, "\x02\x4d", 2) &&
              !strcmp((char *)reg + 48, "TWILL"));
    if (number == MCC) {
        static const uint8_t state_after[] = {[1] = 1, [2] = 0, [3] = 3, [4] = 1, [6] = 6, [12] = 9};
        CHECK_EQ(reg[15], reg[3] ? state_after[reg[3]] : request[52 + 11] != 0);
        CHECK(!reg[14] && (reg[15] == 0 || twill_mad_get_bits(reg, 72, 24) == 0x123456));
    }
}

Test(fwupdate, takes_the_burn_of_mstflint_also_with_every_request_twice)
{
    for (int copies = 1; copies <= 2; copies++) {
        CHECK(board_from_factory(&board));
        board.takes_any = true;
        FILE *file = data_open("management/mstflint-burn.txt");
        while (read_request(file)) {
            uint8_t request[TWILL_MAD_BYTES];
            memcpy(request, mad, sizeof mad);
            for (int copy = 0; copy < copies; copy++) {
                CHECK(serve(memcpy(mad, request, sizeof mad)));
                check_answer_to_mstflint(request);
            }
        }
        fclose(file);
        struct twill_fwupdate_image chosen = board_choice(&board, 1);
        CHECK(chosen.bank == 1 && chosen.bytes == 1008 && board_choice(&board, 0).bank == 0);
        for (unsigned i = 0; i < 1008; i++)
            CHECK_EQ(board.banks[1][1].image[i], i < 8 ? 0xff : ((i - 8) ^ 3) % 251);
        CHECK(!memcmp(board.jobs, (unsigned[]){1, 1, 36, 1, 1, 1}, sizeof board.jobs));
        CHECK(twill_fwupdate_device_wants_reset(&board.device, now_ns));
    }
}

Test(fwupdate, the_sender_words_its_instructions_as_mstflint_does)
{
    uint8_t wanted[13][TWILL_MAD_BYTES] = {{0}};
    FILE *file = data_open("management/mstflint-burn.txt");
    while (read_request(file))
        if (mad[17] == 0x52 && mad[37] == 0x62 && mad[38] == 2)
            memcpy(wanted[reg[3]], mad, sizeof mad);
    fclose(file);
    CHECK(board_from_factory(&board));
    start_sender(1, 1008);
    sender.config.identifier = TWILL_FWUPDATE_CABLE_IMAGE;
    int compared = 0;
    for (; twill_fwupdate_sender_next_mad(&sender, 0, mad); twill_fwupdate_sender_on_mad(&sender, 0, mad, sizeof mad)) {
        if (mad[37] == 0x62 && mad[38] == 2 && reg[3] != 6) /* it activates cables in a way of their own */
            compared += !memcmp(mad, wanted[reg[3]], 8) && !memcmp(mad + 16, wanted[reg[3]] + 16, 68);
        CHECK(serve(mad));
    }
    CHECK(compared == 4 && !sender.error);
}

/* -- One whole image, whatever happens -- */

Test(fwupdate, banks_take_turns_and_the_generation_wraps)
{
    CHECK(board_from_factory(&board));
    struct twill_fwupdate_device_config config = board_config(&board);
    config.components[0].running.generation = 0xfffffffd;
    config.first_handle = 0xffffff;
    CHECK(!twill_fwupdate_device_init(&board.device, config));
    static const uint32_t sizes[] = {2, 128, 129, BANK_BYTES, 255};
    for (uint8_t i = 0; i < 5; i++) {
        CHECK(!twill_fwupdate_device_wants_reset(&board.device, now_ns) && !update(i + 1, sizes[i]));
        CHECK(sender.running_version == i && sender.sent_bytes == sizes[i]);
        CHECK(twill_fwupdate_device_wants_reset(&board.device, now_ns));
        CHECK_EQ(update(99, 10), TWILL_FWUPDATE_ERR_RESET_PENDING);
        CHECK(boots(i + 1) && board_choice(&board, 0).bank == !(i % 2));
    }
    /* The CRC is zlib's. */
    CHECK(!memcmp(board.banks[0][1].record, "twfw\0\0\0\2\0\0\0\xff\0\0\0\5\x5d\xd1\xc4\xbb", 20));
    for (unsigned bit = 0; bit < 8 * TWILL_FWUPDATE_RECORD_BYTES; bit++) {
        board.banks[0][1].record[bit / 8] ^= 1 << bit % 8;
        CHECK_EQ(board_choice(&board, 0).version, 4);
        board.banks[0][1].record[bit / 8] ^= 1 << bit % 8;
    }
}

Test(fwupdate, power_may_fail_after_any_byte)
{
    const long bytes = 2 * (IMAGE_BYTES + TWILL_FWUPDATE_RECORD_BYTES);
    for (uint8_t earlier = 0; earlier < 3; earlier++) {
        for (long power = 1; power <= bytes; power++) {
            CHECK(board_from_factory(&board));
            for (uint8_t version = 1; version <= earlier; version++)
                CHECK(!update(version, 250) && boots(version));
            board.power = power;
            CHECK_EQ(update(9, IMAGE_BYTES), TWILL_FWUPDATE_ERR_NO_ANSWER);
            CHECKF(boots(power == bytes ? 9 : earlier), "after %ld bytes", power);
            CHECK(!update(10, IMAGE_BYTES) && boots(10));
        }
    }
}

/* A boot loader may turn to the older bank, if it rejects the newer image. The newer record must then go first. */
Test(fwupdate, a_newer_record_never_outlives_its_image)
{
    for (long power = 1; power < 400; power++) {
        CHECK(board_from_factory(&board) && !update(1, 250));
        struct twill_fwupdate_device_config config = board_config(&board);
        config.components[0].running = (struct twill_fwupdate_image){0};
        CHECK(!twill_fwupdate_device_init(&board.device, config));
        board.power = power;
        CHECK(update(9, IMAGE_BYTES) && board_can_boot(&board, 0));
    }
}

Test(fwupdate, a_reset_between_requests_fails_the_update_or_comes_after_it)
{
    bool reset = true;
    for (int steps = 0; reset; steps++) {
        CHECK(board_from_factory(&board));
        start_sender(5, IMAGE_BYTES);
        for (int i = 0; i < steps; i++)
            reset = step();
        bool committed = board.jobs[TWILL_FWUPDATE_WRITE_RECORD];
        CHECK(board_boot(&board));
        enum twill_fwupdate_error error = finish();
        CHECK(error == TWILL_FWUPDATE_OK || error == TWILL_FWUPDATE_ERR_REFUSED);
        CHECK(boots(!error || committed ? 5 : 0));
    }
}

/* MADs are lost, or wait in a pool from which any may come late and more than once, while jobs take their time. */
Test(fwupdate, lost_late_and_repeated_requests_write_each_block_once)
{
    slow = true;
    for (uint64_t seed = 0; seed < 400; seed++) {
        struct rng rng = {seed};
        uint8_t pool[8][TWILL_MAD_BYTES] = {{0}};
        CHECK(board_from_factory(&board));
        start_sender(7, IMAGE_BYTES);
        sender.config.tries = 200;
        for (; !sender.finished; now_ns += 20000000) {
            bool fresh = twill_fwupdate_sender_next_mad(&sender, now_ns, mad);
            if (fresh)
                memcpy(pool[rng_below(&rng, 8)], mad, sizeof mad);
            else
                memcpy(mad, pool[rng_below(&rng, 8)], sizeof mad);
            if (rng_below(&rng, 4) && serve(mad) && rng_below(&rng, 4))
                twill_fwupdate_sender_on_mad(&sender, now_ns, mad, sizeof mad);
            if (!rng_below(&rng, 5))
                board_work(&board);
            CHECK(board_can_boot(&board, 0));
        }
        for (int i = 0; i < 8; i++)
            serve(pool[i]);
        CHECKF(!sender.error, "seed %d: %s", (int)seed, twill_fwupdate_strerror(sender.error));
        CHECK(!memcmp(board.jobs, (unsigned[]){1, 1, 3, 1, 1, 0}, sizeof board.jobs));
        CHECK(twill_fwupdate_device_wants_reset(&board.device, now_ns) && boots(7));
    }
}

/* -- Refusals -- */

Test(fwupdate, a_failure_gives_its_verdict_and_frees_the_device)
{
    CHECK(board_from_factory(&board));
    CHECK_EQ(update(1, BANK_BYTES + 1), TWILL_FWUPDATE_ERR_TOO_LARGE);
    start_sender(1, IMAGE_BYTES);
    image[100] ^= 1;
    CHECK_EQ(finish(), TWILL_FWUPDATE_ERR_DIGEST);
    start_sender(1, IMAGE_BYTES);
    sender.config.identifier = 5;
    CHECK_EQ(finish(), TWILL_FWUPDATE_ERR_NO_COMPONENT);

    slow = true;
    for (unsigned failing = 0; failing < 7; failing++) { /* two erases, three blocks, the check and the record */
        struct twill_fwupdate_job job;
        unsigned seen = 0;
        start_sender(1, IMAGE_BYTES);
        while (step())
            if (twill_fwupdate_device_job(&board.device, &job) && (seen++ == failing || !board_work(&board)))
                twill_fwupdate_device_job_done(&board.device, TWILL_FWUPDATE_ERR_UNSIGNED, 0);
        CHECK(sender.error == TWILL_FWUPDATE_ERR_UNSIGNED && seen == failing + 1 && !board_choice(&board, 0).version);
    }
    CHECK_EQ(update(1, IMAGE_BYTES), TWILL_FWUPDATE_ERR_STUCK);
    slow = false;
    while (board_work(&board)) {
    }
    for (start_sender(3, IMAGE_BYTES); !sender.sent_bytes;) /* and this sender is never heard again */
        CHECK(step());
    now_ns += 60000000000 - 1;
    CHECK_EQ(update(1, IMAGE_BYTES), TWILL_FWUPDATE_ERR_LOCKED);
    now_ns++;
    CHECK(!update(1, IMAGE_BYTES) && boots(1));
    CHECK(!twill_fwupdate_sender_init(&sender, twill_fwupdate_sender_config_default(NULL, 0)));
    CHECK(!finish() && sender.running_version == 1 && !twill_fwupdate_device_wants_reset(&board.device, now_ns));
}

Test(fwupdate, the_sender_keeps_to_a_devices_word_and_largest_write)
{
    CHECK(board_from_factory(&board));
    for (start_sender(1, IMAGE_BYTES); twill_fwupdate_sender_next_mad(&sender, 0, mad) && serve(mad);) {
        if (mad[37] == 0x61 && !reg[11])
            memcpy(reg + 36, (uint8_t[]){0x40, 0, 0, 44}, 4); /* words of 16 bytes, and 44 at most */
        twill_fwupdate_sender_on_mad(&sender, 0, mad, sizeof mad);
    }
    CHECK(!sender.error && board.jobs[TWILL_FWUPDATE_WRITE_IMAGE] == IMAGE_BYTES / 32 + 1 && boots(1));
}

Test(fwupdate, a_forced_release_needs_no_handle)
{
    CHECK(board_from_factory(&board));
    for (start_sender(1, IMAGE_BYTES); !sender.sent_bytes;)
        CHECK(step());
    CHECK(twill_fwupdate_sender_next_mad(&sender, now_ns, mad));
    mad[37] = 0x62;
    memset(reg, 0, 32);
    reg[3] = 10;
    CHECK(serve(mad) && !mad[34] && reg[15] == 0 && finish() == TWILL_FWUPDATE_ERR_REFUSED);
    CHECK(!update(2, IMAGE_BYTES) && boots(2));
}

Test(fwupdate, of_two_senders_at_once_one_wins)
{
    struct twill_fwupdate_sender senders[2];
    CHECK(board_from_factory(&board));
    start_sender(1, IMAGE_BYTES);
    senders[0] = senders[1] = sender;
    for (int turn = 0; turn < 100; turn++) {
        sender = senders[turn % 2];
        step();
        senders[turn % 2] = sender;
    }
    CHECK(senders[0].finished && !senders[0].error && senders[1].error == TWILL_FWUPDATE_ERR_LOCKED && boots(1));
}

Test(fwupdate, a_bad_request_gets_its_status_and_changes_nothing)
{
    static const struct {
        uint8_t at, value;
        int status; /* the MAD's times 256, plus the register's */
    } cases[] = {
        {0, 2, NO_ANSWER}, {1, 9, NO_ANSWER}, {3, 0x81, NO_ANSWER}, {31, 8, NO_ANSWER}, {2, 2, 0x400}, {3, 3, 0x800},
        {3, 1, 0xc00},     {17, 0x53, 0xc00}, {33, 5, 3},           {48, 0x10, 3},      {49, 53, 3},   {49, 0, 3},
        {37, 0x65, 4},     {38, 1, 6},        {37, 0x60, 6},        {49, 4, 7},         {49, 36, 7},   {55, 0, 7},
        {59, 132, 7},      {59, 64, 7},       {56, 0xff, 7},        {63, 0, 7},         {63, 132, 7},
    };
    CHECK(board_from_factory(&board));
    board.device.config.key = 7;
    start_sender(1, IMAGE_BYTES);
    sender.config.key = 7;
    while (!sender.sent_bytes)
        step();
    uint8_t block[TWILL_MAD_BYTES];
    CHECK(twill_fwupdate_sender_next_mad(&sender, now_ns++, block));
    struct board before = board;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        memcpy(mad, block, sizeof mad);
        mad[cases[i].at] = cases[i].value;
        int status = serve(mad) ? mad[5] << 8 | mad[34] : NO_ANSWER;
        before.device.counters = board.device.counters;
        CHECKF(status == cases[i].status && !memcmp((char *)&before, (char *)&board, sizeof board), "%zu: %#x", i,
               status);
    }
    CHECK(board.device.counters.malformed == 3 && board.device.counters.unauthorised == 1);

    static const uint8_t out_of_turn[] = {0, 4, 5, 6, 12}; /* half an image is neither verified nor activated */
    for (size_t i = 0; i < COUNT_OF(out_of_turn); i++) {
        memcpy(mad, block, sizeof mad);
        mad[37] = 0x62;
        memcpy(reg + 8, block + 52, 4);
        memset(reg, 0, 8);
        reg[3] = out_of_turn[i];
        CHECK(serve(mad) && mad[34] == 7 && reg[15] == 3);
    }
    for (uint8_t instruction = 2; instruction <= 8; instruction += 6) { /* release and cancel, by a stranger */
        mad[3] = mad[38] = 2;
        reg[3] = instruction;
        reg[11] = block[55] + 1;
        CHECK(serve(mad) && mad[34] == 7 && reg[15] == 3);
    }
    CHECK(!finish() && boots(1));

    CHECK_EQ(twill_fwupdate_device_init(&board.device, (struct twill_fwupdate_device_config){0}),
             TWILL_FWUPDATE_ERR_CONFIG);
    CHECK_EQ(update(2, IMAGE_BYTES), TWILL_FWUPDATE_ERR_REFUSED);
    CHECK(twill_fwupdate_sender_init(&sender, twill_fwupdate_sender_config_default(NULL, 5)) && sender.finished);
}
