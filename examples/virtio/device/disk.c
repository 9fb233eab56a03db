#include "disk.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../block.h"
#include "common/cli.h"

struct disk disk_open(const char *path, bool read_only)
{
    struct stat status;
    int file = open(path, read_only ? O_RDONLY | O_NONBLOCK : O_RDWR);
    if (file < 0 || fstat(file, &status))
        cli_refuse("%s: %s", path, strerror(errno));
    off_t bytes = S_ISREG(status.st_mode) || S_ISBLK(status.st_mode) ? lseek(file, 0, SEEK_END) : 0;
    if (bytes < BLOCK_SECTOR_BYTES)
        cli_refuse("%s: not a file of at least %d bytes", path, BLOCK_SECTOR_BYTES);
    if (bytes % BLOCK_SECTOR_BYTES)
        cli_warn("%s: its last %d bytes are no whole sector, and are left out", path,
                 (int)(bytes % BLOCK_SECTOR_BYTES));
    return (struct disk){file, (uint64_t)bytes / BLOCK_SECTOR_BYTES, read_only};
}

uint64_t disk_features(const struct disk *disk)
{
    return FEATURE_VERSION_1 | FEATURE_PACKED | FEATURE_EVENT_INDEX | FEATURE_INDIRECT | FEATURE_BLOCK_SEGMENT_LIMIT |
           FEATURE_BLOCK_FLUSH | (disk->read_only ? FEATURE_BLOCK_READ_ONLY : 0);
}

void disk_config(const struct disk *disk, uint8_t config[DISK_CONFIG_BYTES])
{
    const struct {
        uint64_t sectors;
        uint32_t max_segment_bytes, max_segments;
    } start = {disk->sectors, 0, DISK_MAX_SEGMENTS};
    memset(config, 0, DISK_CONFIG_BYTES);
    memcpy(config, &start, sizeof start);
}

static enum block_status transfer(const struct disk *disk, const struct twill_virtq_chain *chain,
                                  struct block_header header, uint32_t *written_bytes)
{
    static char bounce[1 << 16];
    bool reads = header.type == BLOCK_READ;
    uint32_t bytes = reads ? chain->writable_bytes - 1 : chain->readable_bytes - (uint32_t)sizeof header;
    if (bytes % BLOCK_SECTOR_BYTES || header.sector > disk->sectors ||
        bytes / BLOCK_SECTOR_BYTES > disk->sectors - header.sector || (!reads && disk->read_only))
        return BLOCK_IO_ERROR;
    for (uint32_t done = 0, piece; done < bytes; done += piece) {
        off_t offset = (off_t)(header.sector * BLOCK_SECTOR_BYTES + done);
        piece = bytes - done < sizeof bounce ? bytes - done : sizeof bounce;
        if (reads && pread(disk->file, bounce, piece, offset) == piece)
            *written_bytes += twill_virtq_write(chain, done, bounce, piece);
        else if (reads || twill_virtq_read(chain, (uint32_t)sizeof header + done, bounce, piece) != piece ||
                 pwrite(disk->file, bounce, piece, offset) != piece)
            return BLOCK_IO_ERROR;
    }
    return BLOCK_OK;
}

static enum block_status carry_out(const struct disk *disk, const struct twill_virtq_chain *chain,
                                   uint32_t *written_bytes)
{
    static const char id[20] = "twill";
    struct block_header header;
    if (twill_virtq_read(chain, 0, &header, sizeof header) != sizeof header)
        return BLOCK_IO_ERROR;
    switch (header.type) {
    case BLOCK_READ:
    case BLOCK_WRITE: return transfer(disk, chain, header, written_bytes);
    case BLOCK_FLUSH: return fdatasync(disk->file) ? BLOCK_IO_ERROR : BLOCK_OK;
    case BLOCK_GET_ID:
        if (chain->writable_bytes <= sizeof id)
            return BLOCK_IO_ERROR;
        *written_bytes = twill_virtq_write(chain, 0, id, sizeof id);
        return BLOCK_OK;
    default: return BLOCK_UNSUPPORTED;
    }
}

uint32_t disk_serve(const struct disk *disk, const struct twill_virtq_chain *chain)
{
    uint32_t written_bytes = 0;
    if (chain->writable_bytes == 0) /* no room for a status */
        return 0;
    uint8_t status = (uint8_t)carry_out(disk, chain, &written_bytes);
    return written_bytes + twill_virtq_write(chain, chain->writable_bytes - 1, &status, 1);
}
