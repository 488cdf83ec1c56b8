"""Instruction profiles for any virtual machine. The `vmscope` command reads the result.

    profiler = vmscope.Profiler("toy", "1.0", vmscope.Level.from_env())
    profiler.define_opcode(0, "ADD")
    main = profiler.define_function("main")

    recorder = profiler.recorder()
    recorder.enter(main)
    recorder.step(0, 0)  # in the dispatch loop: the pc and the opcode
    recorder.leave()

Under `vmscope record` the recording is picked up; otherwise, call `profiler.save(path)`.
"""

import atexit as _atexit

from ._native import Instruction, Level, MisuseError, Profiler, Recorder, Suspended
from ._native import flush_all as _flush_all

__all__ = ["Instruction", "Level", "MisuseError", "Profiler", "Recorder", "Suspended"]

_atexit.register(_flush_all)
