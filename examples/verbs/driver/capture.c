/* --pcap. The launcher starts the file, and each process appends whole records to it. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>

#include "common/pcapwrite.h"
#include "link.h"

static FILE *file;
static uint64_t identity;

uint64_t capture_identity(void) { return identity; }

int capture_open(void)
{
    static char buffer[2 * TWILL_PACKET_MAX_BYTES]; /* holds any record, so that each is one write */
    struct stat status;
    if (!port.settings.pcap || file)
        return 0;
    int fd = open(port.settings.pcap, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) || !(file = fdopen(fd, "a")))
        return complain(errno, "%s: %s", port.settings.pcap, strerror(errno));
    flock(fd, LOCK_SH); /* a second launcher then joins the capture, and does not start it again */
    setvbuf(file, buffer, _IOFBF, sizeof buffer);
    identity = (uint64_t)status.st_dev << 40 ^ status.st_ino;
    return 0;
}

/* MAC addresses are made up from the ends of the IP addresses. */
void capture_frame(const uint8_t *frame, size_t bytes)
{
    if (!file || bytes < 40)
        return;
    bool ipv4 = frame[0] >> 4 == 4;
    uint8_t whole[14 + TWILL_PACKET_MAX_BYTES] = {[0] = 2, [6] = 2, [12] = ipv4 ? 0x08 : 0x86, [13] = ipv4 ? 0 : 0xdd};
    memcpy(whole + 2, frame + (ipv4 ? 16 : 36), 4);
    memcpy(whole + 8, frame + (ipv4 ? 12 : 20), 4);
    memcpy(whole + 14, frame, bytes);

    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    pcap_write_frame(file, (uint64_t)now.tv_sec * SECOND_NS + (uint64_t)now.tv_nsec, whole, 14 + bytes);
    if (fflush(file)) {
        complain(errno, "%s: %s; the capture ends here", port.settings.pcap, strerror(errno));
        fclose(file);
        file = NULL;
    }
}
