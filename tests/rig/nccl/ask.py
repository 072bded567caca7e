"""Asks NVIDIA's libnccl what it would choose. It reads a JSON question from each line, and prints a JSON answer.

    python ask.py LIBRARY

NCCL reads each setting once, so every question gets a forked process. The wheels link the CUDA runtime in and keep
their symbol tables. So its functions can be replaced in memory, and NCCL's private ones called by their addresses.
"""

import ctypes
import json
import os
import re
import select
import signal
import subprocess
import sys

SUCCEED = b"\x31\xc0\xc3"  # return 0
STORE_ZERO = b"\xc7\x07\0\0\0\0" + SUCCEED  # *first = 0; return 0
FAIL = b"\xb8\x64\0\0\0\xc3"  # return cudaErrorNoDevice
GIVE_ZERO = {"cudaGetDevice", "cudaDeviceGetAttribute", "cudaDriverGetVersion", "cudaRuntimeGetVersion"}
MUST_FAIL = ("cudaDeviceGetPCIBusId", "cudaMemPoolCreate", "cudaGetDriverEntryPoint")
PRIVATE_FUNCTIONS = ("ncclInitKernelsForDevice", "ncclIbGetGidIndex", "ncclTopoGetXmlFromFile", "wrap_ibv_symbols")
BEFORE_JOINING = "ncclNvmlDeviceGetHandleByPciBusId|ncclNvmlDeviceGetIndex|ncclCudaContextTrack"
CLONE_NEWUTS = 0x04000000
GID_TABLE_LENGTH, LINK_LAYER = 12, 46  # Offsets in struct ibv_port_attr.
SECONDS = 120

libc = ctypes.CDLL(None)


class UniqueId(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_char * 128),)


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_void_p), ctypes.c_size_t)
def host_alloc(to, size):
    libc.calloc.restype = ctypes.c_void_p
    to[0] = libc.calloc(1, ctypes.c_size_t(size))
    return 0


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)
def bus_id(to):
    ctypes.memmove(to, b"0000:01:00.0\0", 13)
    return 0


def address_of(function):
    return ctypes.cast(function, ctypes.c_void_p).value


def jump_to(function):
    return b"\x48\xb8" + address_of(function).to_bytes(8, "little") + b"\xff\xe0"


def overwrite(address, code):
    libc.mprotect(ctypes.c_void_p(address & ~4095), 8192, 7)
    ctypes.memmove(address, code, len(code))


def replacement(name):
    if name == "cudaHostAlloc":
        return jump_to(host_alloc)
    return STORE_ZERO if name in GIVE_ZERO else FAIL if name.startswith(MUST_FAIL) else SUCCEED


class Nccl:
    def __init__(self, path):
        self.library = ctypes.CDLL(path)
        symbols = subprocess.check_output(["nm", "--defined-only", "--no-sort", path], text=True)
        wanted = (
            r"cuda(?!GetError)\w+|ncclGetVersion|_Z\d+(?:" + "|".join((*PRIVATE_FUNCTIONS, BEFORE_JOINING)) + r")\w+"
        )
        offsets = {name: int(at, 16) for at, name in re.findall(rf"(?m)^(\w+) [tTW] ({wanted})$", symbols)}
        base = address_of(self.library.ncclGetVersion) - offsets["ncclGetVersion"]
        self.addresses = {name: base + offset for name, offset in offsets.items()}
        for name, address in self.addresses.items():
            if name.startswith("cuda") or "InitKernels" in name:
                overwrite(address, replacement(name))

    def call(self, name, *arguments):
        address = next(address for symbol, address in self.addresses.items() if name in symbol)
        return ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * len(arguments))(address)(*arguments)

    def interface(self):
        return self.library.ncclGetUniqueId(ctypes.byref(UniqueId()))

    def start(self):
        """It gets past "Using network", and then fails or crashes for want of a GPU."""
        unique, communicator = UniqueId(), ctypes.c_void_p()
        failed = self.library.ncclGetUniqueId(ctypes.byref(unique))
        # With NCCL_COMM_ID, rank 0 would listen on that address, which is another node's.
        return failed or self.library.ncclCommInitRank(ctypes.byref(communicator), 2, unique, 1)

    def join(self, rank, size):
        """It goes on to meet the other ranks at NCCL_COMM_ID, and fails only after that."""
        for name, address in self.addresses.items():
            if name.startswith("cudaDeviceGetPCIBusId"):
                overwrite(address, jump_to(bus_id))
            elif re.search(f"{BEFORE_JOINING}|^cudaMemPoolCreate", name):
                overwrite(address, SUCCEED)
        unique, communicator = UniqueId(), ctypes.c_void_p()
        failed = self.library.ncclGetUniqueId(ctypes.byref(unique))
        return failed or self.library.ncclCommInitRank(ctypes.byref(communicator), size, unique, rank)

    def gid(self, name, slots):
        self.interface()
        self.call("wrap_ibv_symbols")
        verbs = ctypes.CDLL("libibverbs.so.1")
        verbs.ibv_get_device_list.restype = ctypes.POINTER(ctypes.c_void_p)
        verbs.ibv_get_device_name.restype = ctypes.c_char_p
        verbs.ibv_open_device.restype = ctypes.c_void_p
        count = ctypes.c_int()
        devices = map(ctypes.c_void_p, verbs.ibv_get_device_list(ctypes.byref(count))[: count.value])
        device = next(each for each in devices if verbs.ibv_get_device_name(each).decode() == name)
        port, index = ctypes.create_string_buffer(128), ctypes.c_int(-1)
        port[GID_TABLE_LENGTH], port[LINK_LAYER] = slots, 2
        self.call("ncclIbGetGidIndex", verbs.ibv_open_device(device), 1, port, ctypes.byref(index))
        return index.value

    def xml(self, path):
        self.interface()
        nodes = (ctypes.c_int * (8 << 20))(0, 256)
        return self.call("ncclTopoGetXmlFromFile", path.encode(), nodes, 1)


def enter(pid):
    """Takes on the network, the root and the capabilities of a process."""
    with open(f"/proc/{pid}/status") as status:
        capabilities = int(re.search(r"CapEff:\s*(\w+)", status.read())[1], 16) & 0xFFFFFFFF
    failed = libc.setns(os.open(f"/proc/{pid}/ns/net", os.O_RDONLY), 0)
    os.chroot(f"/proc/{pid}/root")
    os.chdir("/")
    header, sets = (ctypes.c_uint * 2)(0x20080522, 0), (ctypes.c_uint * 6)(capabilities, capabilities)
    if failed or libc.capset(header, sets):
        raise OSError(f"cannot enter process {pid}")


def answer(nccl, question):
    """With `until`, the process is ended as soon as its log matches. With `like`, it runs as that process does."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            os.dup2(writer, 1)
            os.dup2(writer, 2)
            if host := question.get("host", "").encode():
                libc.unshare(CLONE_NEWUTS)
                libc.sethostname(host, len(host))
            if "like" in question:
                enter(question["like"])
            os.environ.update({"NCCL_DEBUG": "INFO", "NCCL_DEBUG_SUBSYS": "INIT,NET,BOOTSTRAP"} | question["env"])
            result = getattr(nccl, question["ask"])(*question.get("arguments", ()))
            os.write(1, f"\nresult {result}\n".encode())
        except Exception as error:
            os.write(1, repr(error).encode())
        finally:
            os._exit(0)
    os.close(writer)
    log = ""
    while select.select([reader], [], [], SECONDS)[0] and (more := os.read(reader, 65536)):
        log += more.decode(errors="replace")
        if "until" in question and re.search(question["until"], log):
            break
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    os.close(reader)
    result = re.search(r"\nresult (-?\d+)\n", log)
    return {"result": int(result[1]) if result else None, "log": log}


if __name__ == "__main__":
    libc.setvbuf(ctypes.c_void_p.in_dll(libc, "stdout"), None, 2, 0)  # Unbuffered, so that a crash loses no line.
    library = Nccl(sys.argv[1])
    for line in sys.stdin:
        print(json.dumps(answer(library, json.loads(line))), flush=True)
