"""Run a command of interact-ood, and write how long it spent on imports, passes and fitting.

    python experiments/watched_command.py PARTS.json COMMAND ...

benchmark_commands.py runs this. The command `load_model` only loads the default model. Parts are told by the files on
the main thread's stack, so any version can be watched.
"""

import json
import re
import sys
import threading
import time
from pathlib import Path

# The first pattern that a file on the stack matches names the part. Planning and identifying a model are no passes.
PATTERNS = {
    "imports": re.compile(r"importlib\._bootstrap"),
    "fitting": re.compile(r"interact_ood/interactions/(surrogate|fitting|stored_fit)\.py"),
    "rest": re.compile(
        r"interact_ood/.*(identity|forecast|/plan\.py|/planning/|/record\w*\.py|/recording/)|numba/core/"
    ),
    "passes": re.compile(r"interact_ood/engine/|torch/nn/modules/"),
}


def part_of(frame):
    files = []
    while frame is not None:
        files.append(frame.f_code.co_filename)
        frame = frame.f_back
    stack = "\n".join(files).replace("\\", "/")
    return next((part for part, pattern in PATTERNS.items() if pattern.search(stack)), "rest")


def watch(seconds, finished):
    last = time.perf_counter()
    while not finished.wait(0.02):
        now = time.perf_counter()
        seconds[part_of(sys._current_frames()[threading.main_thread().ident])] += now - last
        last = now


def main():
    out, *words = sys.argv[1:]
    seconds = dict.fromkeys(PATTERNS, 0.0)
    finished = threading.Event()
    watcher = threading.Thread(target=watch, args=(seconds, finished), daemon=True)
    watcher.start()
    if words == ["load_model"]:
        import interact_ood

        interact_ood.load_model()
    else:
        from interact_ood_cli import main as command_line

        command_line(words, standalone_mode=False)
    finished.set()
    watcher.join()
    del seconds["rest"]  # which the caller takes from the time of the whole process
    Path(out).write_text(json.dumps(seconds))


if __name__ == "__main__":
    main()
