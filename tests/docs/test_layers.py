"""The lint that holds the architecture's rules finds a breach of each, and the seams hold."""

import subprocess
import sys

import pytest

from harness import ROOT

BREACHES = {
    "may not include decoder/report/text.h": {"decoder/rules/a.c": '#include "decoder/report/text.h"'},
    "may not include preload/hooks/b.h": {"preload/record/a.c": '#include "preload/hooks/b.h"'},
    "may not include preload/record/b.h": {"decoder/cli/a.c": '#include "preload/record/b.h"'},
    "may not include decoder/base/b.h": {"common/a.c": '#include "decoder/base/b.h"'},
    "in no layer": {"decoder/misc/a.c": ""},
    "include each other": {
        "decoder/job/a.c": '#include "decoder/job/b.h"',
        "decoder/job/b.c": '#include "decoder/job/a.h"',
    },
    "only the environment": {"decoder/job/a.c": "now = clock_ns(CLOCK_REALTIME);"},
    "only cli/": {"decoder/trace/a.c": 'fputs("no", stderr);'},
    "size of its id": {"preload/hooks/a.c": "if (kind >= KIND_NCCL_OP)"},
    "ask the kind's row": {"decoder/replay/a.c": "case KIND_SPLIT ... KIND_RESUME:"},
    "only platform/": {"decoder/rules/a.c": "if (comm->is_gloo)"},
    "back ends and launchers": {"decoder/report/a.c": 'return "ended by Ray";'},
    "not its name": {"decoder/diagnosis/a.c": 'if (equal(codes[code].name, "crash"))'},
    "only qualify.c": {"decoder/rules/a.c": "finding->certainty = LIKELY;"},
    "thresholds.h": {"decoder/analysis/a.c": "if (age > 3 * SECOND)"},
    "as an if": {"decoder/cli/a.c": "FOR_EACH (rank, finding ? finding->suspects : NULL)\n"},
}
SOUND = {
    "decoder/rules/a.c": '#include "decoder/job/b.h"\n#include "common/c.h"\n'
    "/* An array, at any time(). */\nif (record->kind == KIND_EXIT && finding->certainty == LIKELY)",
    "decoder/platform/b.c": "bool is_gloo, is_ray;",
    "decoder/cli/c.c": 'fputs(getenv("A"), stderr);',
}


def lint(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    command = [sys.executable, ROOT / "scripts/lint_layers.py", *files]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("message", BREACHES)
def test_a_breach_is_found(tmp_path, message):
    result = lint(tmp_path, BREACHES[message])
    assert result.returncode == 1 and message in result.stdout


def test_sound_code_passes(tmp_path):
    result = lint(tmp_path, SOUND)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_a_call_that_all_members_make_is_a_row_and_a_wrapper():
    sources = [path for side in ("common", "preload", "decoder") for path in (ROOT / side).rglob("*.[ch]")]
    naming = [
        str(path.relative_to(ROOT))
        for path in sources
        if any(name in path.read_text() for name in ("DevCommCreate", "DEV_COMM_CREATE"))
    ]
    assert naming == ["common/records.h", "preload/hooks/nccl/comm_calls.c"]
