"""Process trees on Windows: a job object holds a child and everything that it starts."""

from __future__ import annotations

import contextlib
import ctypes
import subprocess
import sys
from typing import Any

import psutil

from sanmatrix.process.snapshot import family

CREATE_SUSPENDED = 0x4
CREATE_NEW_PROCESS_GROUP = 0x200
KILL_ON_JOB_CLOSE = 0x2000
DIE_ON_UNHANDLED_EXCEPTION = 0x400
ACCOUNTING_CLASS = 1
LIMITS_CLASS = 9
PROCESS_TERMINATE_AND_SET_QUOTA = 0x101

adopting = contextlib.nullcontext


class Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION on a 64-bit system."""

    _fields_ = (
        ("time_limits", ctypes.c_int64 * 2),
        ("flags", ctypes.c_uint32),
        ("others", ctypes.c_uint64 * 15),
    )


class Accounting(ctypes.Structure):
    """JOBOBJECT_BASIC_ACCOUNTING_INFORMATION."""

    _fields_ = (
        ("times", ctypes.c_int64 * 4),
        ("page_faults", ctypes.c_uint32),
        ("started", ctypes.c_uint32),
        ("active", ctypes.c_uint32),
        ("terminated", ctypes.c_uint32),
    )


def _kernel() -> Any:
    if sys.platform != "win32":
        raise OSError("job objects exist only on Windows")
    kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    kernel.CreateJobObjectW.restype = kernel.OpenProcess.restype = ctypes.c_void_p
    return kernel


class WindowsTree:
    """A child and everything that it starts. The job dies with us, however we end."""

    def __init__(self, argv: list[str], env: dict[str, str], **options: Any) -> None:
        self._kernel = kernel = _kernel()
        # It starts suspended, or it could have children before it is in the job.
        self.process: subprocess.Popen[bytes] = subprocess.Popen(
            argv, env=env, creationflags=CREATE_SUSPENDED | CREATE_NEW_PROCESS_GROUP, **options
        )
        self._job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
        limits = Limits(flags=KILL_ON_JOB_CLOSE | DIE_ON_UNHANDLED_EXCEPTION)
        child = ctypes.c_void_p(
            kernel.OpenProcess(PROCESS_TERMINATE_AND_SET_QUOTA, False, self.process.pid)
        )
        joined = kernel.SetInformationJobObject(
            self._job, LIMITS_CLASS, ctypes.byref(limits), ctypes.sizeof(limits)
        ) and kernel.AssignProcessToJobObject(self._job, child)
        kernel.CloseHandle(child)
        if not joined:
            self.process.kill()
            self.close()
            raise OSError("the child could not be put in a job object")
        psutil.Process(self.process.pid).resume()

    def survivors(self) -> bool:
        counts = Accounting()
        self._kernel.QueryInformationJobObject(
            self._job, ACCOUNTING_CLASS, ctypes.byref(counts), ctypes.sizeof(counts), None
        )
        return bool(counts.active)

    def members(self) -> list[psutil.Process]:
        return family(self.process.pid)

    def kill(self) -> None:
        self._kernel.TerminateJobObject(self._job, 1)

    def close(self) -> None:
        self._kernel.CloseHandle(self._job)
