import secrets
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier


class Harness:
    host = "127.0.0.1"
    LIMIT = 5

    def __init__(self, port):
        self.port = port
        self.url = f"redis://{self.host}:{port}"

    def key(self):
        return "swapin" + secrets.token_hex(6)

    def eq(self, got, want, what):
        if got != want:
            raise AssertionError(f"{what}: got {got!r}, want {want!r}")

    def within(self, got, lo, hi, what):
        if not lo <= got <= hi:
            raise AssertionError(f"{what}: got {got!r}, want {lo}..{hi}")

    def script_flush(self):
        """A bare socket, so that it does not depend on the client under test."""
        with socket.create_connection((self.host, self.port)) as s:
            s.sendall(b"*2\r\n$6\r\nSCRIPT\r\n$5\r\nFLUSH\r\n")
            self.eq(s.makefile("rb").readline(), b"+OK\r\n", "SCRIPT FLUSH")

    def contract(self, make, flush=True, windows=1):
        """make(seconds) gives (take, reset); take(key) gives (allowed, remaining, retry_after_seconds).

        windows is how many windows must pass before a spent key is sure to be free.
        """
        take, reset = make(60)

        def eight(key, phase):
            for i in range(1, 9):
                allowed, remaining, retry = take(key)
                self.eq(allowed, i <= self.LIMIT, f"{phase}: call {i} allowed")
                self.eq(remaining, max(0, self.LIMIT - i), f"{phase}: call {i} remaining")
                if not allowed:
                    self.within(retry, 49, 61, f"{phase}: call {i} retry-after")

        key = self.key()
        eight(key, "sequential")
        reset(key)
        eight(key, "after reset")

        shared, start = self.key(), Barrier(50)

        def racer(_):
            start.wait()
            return take(shared)[0]

        with ThreadPoolExecutor(50) as pool:
            self.eq(sum(pool.map(racer, range(50))), self.LIMIT, "admitted of 50 concurrent")

        if flush:
            self.script_flush()
            self.eq(take(key)[0], False, "spent key allowed after SCRIPT FLUSH")
            eight(self.key(), "after SCRIPT FLUSH")

        take, _ = make(1)
        key = self.key()
        self.eq(all(take(key)[0] for _ in range(50)), False, "50 calls all allowed in a 1 s window")
        time.sleep(windows + 0.2)
        self.eq(take(key)[0], True, "allowed once the window has passed")
