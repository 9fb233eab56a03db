"""Plays a vhost-user front end with a split ring written by hand. The argument is the device's program."""
import mmap
import os
import socket
import struct
import subprocess
import sys

RAM, AVAIL, USED, HEADER, STATUS, DATA = 65536, 256, 512, 1024, 1100, 4096
USER_BASE = 0x7000_0000
READ, WRITE, FLUSH = 0, 1, 4
OK, IO_ERROR, UNSUPPORTED = 0, 1, 2


class FrontEnd:
    def __init__(self, *options):
        self.device = subprocess.Popen([sys.argv[1], *options, "socket", "disk.img"], text=True,
                                       stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        assert self.device.stdout.readline().startswith("waiting")
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect("socket")
        self.file = os.memfd_create("ram")
        os.ftruncate(self.file, RAM)
        self.ram = mmap.mmap(self.file, RAM)
        self.kick, self.call, self.offered = os.eventfd(0), os.eventfd(0), 0

    def send(self, request, payload=b"", files=()):
        socket.send_fds(self.socket, [struct.pack("<III", request, 1, len(payload)) + payload], files)

    def send_table(self, size=RAM):
        self.send(5, struct.pack("<5Q", 1, 0, size, USER_BASE, 0), [self.file])

    def start(self, capacity=8, used=USED):
        self.send(2, struct.pack("<Q", 1 << 32))
        self.send_table()
        self.send(8, struct.pack("<II", 0, capacity))
        self.send(9, struct.pack("<5Q", 0, USER_BASE, USER_BASE + used, USER_BASE + AVAIL, 0))
        self.send(13, bytes(8), [self.call])
        self.send(12, bytes(8), [self.kick])
        return self

    def offer(self, *descriptors):
        for i, descriptor in enumerate(descriptors):
            struct.pack_into("<QIHH", self.ram, 16 * i, *descriptor)
        self.offered += 1  # every entry of the ring names descriptor 0
        self.ram[AVAIL + 2] = self.offered
        os.eventfd_write(self.kick, 1)

    def request(self, kind, sector, size):
        struct.pack_into("<IIQ", self.ram, HEADER, kind, 0, sector)
        self.ram[STATUS] = 99
        self.offer((HEADER, 16, 1, 1), (DATA, size, 3 if kind == READ else 1, 2), (STATUS, 1, 2, 0))
        os.eventfd_read(self.call)
        return self.ram[STATUS]

    def ends(self, status, words=""):
        if status == 0:
            self.socket.close()
        complaint = self.device.communicate(timeout=60)[1]
        assert self.device.returncode == status and words in complaint, (self.device.returncode, complaint)
        assert not os.path.exists("socket")


def image():
    with open("disk.img", "rb") as file:
        return file.read()


front = FrontEnd().start()
front.ram[DATA:DATA + 512] = b"w" * 512
assert front.request(WRITE, 1, 512) == OK and front.request(FLUSH, 0, 0) == OK
front.send_table()  # while the queue runs
for kind, sector, size in [(WRITE, 2, 512), (WRITE, 1, 1024), (READ, 1 << 55, 512), (READ, 0, 511)]:
    assert front.request(kind, sector, size) == IO_ERROR
assert front.request(77, 0, 0) == UNSUPPORTED
assert front.request(READ, 0, 1024) == OK and front.ram[DATA:DATA + 1024] == image() == bytes(512) + b"w" * 512
front.send(11, bytes(8))
assert front.socket.recv(20, socket.MSG_WAITALL)[12:] == struct.pack("<II", 0, 8)
front.ends(0)

front = FrontEnd("--read-only").start()
assert front.request(WRITE, 1, 512) == IO_ERROR and image()[512:] == b"w" * 512
front.ends(0)

for act, words in [
    (lambda front: front.start().offer((HEADER, 16, 1, 0)), "loops"),
    (lambda front: front.start().offer((RAM - 8, 16, 0, 0)), "outside the driver's memory"),
    (lambda front: front.start(capacity=6), "bad queue size"),
    (lambda front: front.start(used=RAM - 8), "too small"),
    (lambda front: front.start(used=RAM), "outside the memory table"),
    (lambda front: front.send_table(2 * RAM), "no file that holds it"),
    (lambda front: front.send(8, struct.pack("<II", 1, 8)), "one queue"),
    (lambda front: front.send(24, struct.pack("<III", 200, 200, 0)), "more config"),
    (lambda front: front.send(99), "not supported"),
    (lambda front: front.socket.send(b"GET / HTTP/1.1\r\n"), "does not speak"),
]:
    front = FrontEnd()
    act(front)
    front.ends(1, words)
