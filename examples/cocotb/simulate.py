"""Builds the RTL with Icarus and runs bench.py. usage: simulate.py BUILD_DIR SOURCE..."""
import sys
from pathlib import Path
from subprocess import CalledProcessError

from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner

runner, log = get_runner("icarus"), Path(sys.argv[1], "build.log")
try:
    runner.build(sources=sys.argv[2:], hdl_toplevel="top", build_dir=sys.argv[1], log_file=log)
except (RuntimeError, CalledProcessError):
    print(log.read_text(), file=sys.stderr)
    sys.exit(2)
tests, failures = get_results(runner.test(test_module="bench", hdl_toplevel="top", build_dir=sys.argv[1]))
sys.exit(1 if failures or not tests else 0)
