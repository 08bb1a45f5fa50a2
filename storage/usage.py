"""How much memory this process has used."""

import re
import sys
from pathlib import Path


def peak_memory() -> int:
    """The most bytes that have been resident at once."""
    if sys.platform == "linux":  # Its getrusage would count the parent's peak as well.
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    if sys.platform == "win32":
        import psutil

        return int(psutil.Process().memory_info().peak_wset)
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
