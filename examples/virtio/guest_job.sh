# shellcheck shell=sh
# Runs in the Linux guest. Four writers fill each of our disks from the file `data`, past the page cache, each with
# another size of request. Then the disk is read back.
status=0
for disk in vdb vdc vdd vde; do
    part=0
    for kib in 1 4 64 512; do
        count=$((512 / kib))
        dd if=data of=/dev/$disk bs=${kib}k skip=$((part * count)) seek=$((part * count)) count=$count \
            oflag=direct conv=fsync 2>/dev/null &
        part=$((part + 1))
    done
    wait
    dd if=/dev/$disk bs=2M iflag=direct 2>/dev/null | cmp - data && cmp /dev/$disk data &&
        echo "Linux $(uname -r) wrote and read back /dev/$disk, serial $(cat /sys/block/$disk/serial)" || status=1
done
exit $status
