"""Rewrites a little-endian pcap of Ethernet frames as a switch would mirror it. usage: mirror.py FORM... <IN >OUT"""
import struct
import sys


def ip(protocol, payload, version=4):
    if version == 6:
        return b"\x86\xdd" + struct.pack(">IHBB", 6 << 28, len(payload), protocol, 64) + bytes(range(32)) + payload
    return b"\x08\x00" + struct.pack(">BBHIBBHII", 0x45, 0, 20 + len(payload), 0, 64, protocol, 0, 1, 2) + payload


def gre(flags, kind, payload, version=4):
    return bytes(12) + ip(47, struct.pack(">HH", flags, kind) + bytes(4 * bin(flags).count("1")) + payload, version)


FORMS = {
    "erspan1": lambda frame: gre(0, 0x88BE, frame),
    "erspan2": lambda frame: gre(0x1000, 0x88BE, b"\x10" + bytes(7) + frame),
    "erspan3": lambda frame: gre(0x1000, 0x22EB, b"\x20" + bytes(11) + frame, version=6),
    "erspan3-platform": lambda frame: gre(0x1000, 0x22EB, b"\x20" + bytes(10) + b"\x01" + bytes(8) + frame),
    "gre-ethernet": lambda frame: gre(0xB000, 0x6558, frame),
    "gre-ip": lambda frame: gre(0x2000, int.from_bytes(frame[12:14], "big"), frame[14:]),
    "vxlan": lambda frame: bytes(12) + ip(17, struct.pack(">HHHHQ", 9, 4789, 16 + len(frame), 0, 8 << 56) + frame),
    "vlan": lambda frame: frame[:12] + b"\x81\x00\x00\x05" + frame[12:],
    "cut": lambda frame: frame[:128],
}

data, at = sys.stdin.buffer.read(), 24
sys.stdout.buffer.write(data[:at])
while at < len(data):
    size = struct.unpack_from("<I", data, at + 8)[0]
    frame = data[at + 16:at + 16 + size]
    for form in sys.argv[1:]:
        frame = FORMS[form](frame)
    sys.stdout.buffer.write(data[at:at + 8] + struct.pack("<II", len(frame), len(frame)) + frame)
    at += 16 + size
