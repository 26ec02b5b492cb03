#!/usr/bin/env python3
"""Shows that the tests have teeth: removes each ordering wait of the library in turn, and expects a test to fail.

It builds a copy of the tree in which an environment variable switches any one wait off, so it compiles only once.
"""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# A statement that makes a stream, or the host, wait for other work.
WAIT = re.compile(
    r"(?P<lead>^\s*|\) |\{ |\), )"
    r"(?P<call>(?:(?:detail::)?wait_for"
    r"|[\w:.>()*-]+(?:\.|->)(?:sync|synchronize|hold_back|await_workers|help_until_done|await_stream_on_host)"
    r"|(?:streams|uploads_|remote_)\.wait|steps_\.add(?=\(action::await))\([^;]*\));"
)

# Waits that no simulated test can miss, and why.
COMPLETES_FREE = "it completes a free, which the simulated pool counts as soon as it is queued"
EXEMPT = {
    ("device_block.hpp", "own.sync()"): COMPLETES_FREE,
    ("pipeline_run.hpp", "each.sync()"): COMPLETES_FREE,
    ("relay_buffer.hpp", "each.sync()"): "cudaFree waits anyway",
    ("relay_buffer.hpp", "wait_for(streams_[1], streams_[0])"): "the streams are staggered only for speed",
}

SWITCH = """#pragma once
#include <cstdio>
#include <cstdlib>
template <int Number>
bool ferry_keeps_wait() {
  static const bool keeps = [] {
    if (const char* log = std::getenv("FERRY_WAIT_LOG")) {
      std::FILE* file = std::fopen(log, "a");
      std::fprintf(file, "%d\\n", Number);
      std::fclose(file);
    }
    const char* removed = std::getenv("FERRY_REMOVED_WAIT");
    return removed == nullptr || std::atoi(removed) != Number;
  }();
  return keeps;
}
"""


@dataclass
class Test:
    name: str
    command: list[str]
    environment: dict[str, str]
    seconds: float = 0.0
    reaches: set[int] = field(default_factory=set)

    def passes(self, extra: dict[str, str], timeout: float) -> bool:
        environment = os.environ | self.environment | extra
        quiet = subprocess.DEVNULL
        with subprocess.Popen(self.command, env=environment, stdout=quiet, stderr=quiet, start_new_session=True) as run:
            try:
                return run.wait(timeout) == 0
            except subprocess.TimeoutExpired:
                os.killpg(run.pid, signal.SIGKILL)
                return False


def update(path: Path, text: str) -> None:
    """Leaves a file that is right alone, so that nothing is rebuilt for it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists() or path.read_text() != text:
        path.write_text(text)


def add_switches(headers: Path, copy: Path) -> list[str]:
    """Copies the headers with a switch on each wait, and returns a description of each."""
    waits: list[str] = []
    update(copy / "switch.hpp", SWITCH)
    for path in sorted(each for each in headers.rglob("*") if each.is_file()):
        name = path.relative_to(headers)
        lines = path.read_text().splitlines()
        for index, line in enumerate(lines):
            if name.parts[0] != "sim" and (found := WAIT.search(line)):
                switched = f"(::ferry_keeps_wait<{len(waits)}>() ? {found['call']} : void())"
                lines[index] = line[: found.start("call")] + switched + line[found.end("call") :]
                lines[0] = "#pragma once\n#include <ferry/switch.hpp>"
                waits.append(f"{name}:{index + 1}: {found['call']}")
        update(copy / name, "\n".join(lines) + "\n")
    return waits


def build_tests(source: Path, build: Path, options: list[str]) -> list[Test]:
    settings = ["-DFERRY_BUILD_NATIVE=OFF", "-DFERRY_WARNINGS_AS_ERRORS=OFF", "-DFERRY_TEST_NODES=pcie4;mesh8"]
    subprocess.run(["cmake", "--preset", "test", "-B", build, *settings, *options], cwd=source, check=True)
    listing = ["ctest", "--test-dir", str(build), "--show-only=json-v1", "-L", "simulated"]
    listing += ["-E", "^(conformance|simulator|linking|missing_wait|example|docs|run|mpi_huge|mpi_ring)"]
    subprocess.run(["cmake", "--build", build, "--parallel", str(os.cpu_count())], check=True)
    tests = []
    for entry in json.loads(subprocess.check_output(listing))["tests"]:
        properties = {each["name"]: each["value"] for each in entry["properties"]}
        environment = dict(setting.split("=", 1) for setting in properties.get("ENVIRONMENT", []))
        tests.append(Test(entry["name"], [*entry["command"], "--abort"], environment))
    return tests


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the waits to try")
    parser.add_argument("cmake_options", nargs="*", help="after --")
    arguments = parser.parse_args()

    work = ROOT / "build" / "remove_waits"

    def left_out(folder: str, names: list[str]) -> list[str]:
        if Path(folder) == ROOT / "include":
            return names  # add_switches copies it
        return [name for name in names if name == "build" or name.startswith(".")]

    shutil.copytree(ROOT, work / "source", ignore=left_out, dirs_exist_ok=True)
    waits = add_switches(ROOT / "include" / "ferry", work / "source" / "include" / "ferry")
    tests = build_tests(work / "source", work / "build", arguments.cmake_options)

    log = work / "reached.txt"
    for test in tests:
        log.write_text("")
        log.chmod(0o666)  # some tests give up their privileges
        start = time.monotonic()
        if not test.passes({"FERRY_WAIT_LOG": str(log)}, timeout=600):
            sys.exit(f"{test.name} fails with every wait in place")
        test.seconds = time.monotonic() - start
        test.reaches = set(map(int, log.read_text().split()))
    tests.sort(key=lambda test: test.seconds)

    survivors = 0
    for number, wait in enumerate(waits):
        if not re.search(arguments.only, wait):
            continue
        place, _, call = wait.partition(": ")
        if reason := EXEMPT.get((Path(place.partition(":")[0]).name, call)):
            print(f"{wait}\n    exempt: {reason}")
            continue
        removal = {"FERRY_REMOVED_WAIT": str(number)}
        candidates = [test for test in tests if number in test.reaches]
        catcher = next((test.name for test in candidates if not test.passes(removal, 30 + 5 * test.seconds)), None)
        survivors += catcher is None
        print(f"{wait}\n    {catcher or 'NO TEST'} fails without it", flush=True)
    print(f"{len(waits)} waits, {survivors} that no test misses")
    return 1 if survivors else 0


if __name__ == "__main__":
    sys.exit(main())
