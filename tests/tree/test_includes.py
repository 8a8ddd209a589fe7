"""The checker, on a project of one file. CTest runs it on this one, which a bundle lacks."""

import pytest

from tests.tree.check_includes import wrong_includes


@pytest.mark.parametrize(
    ("file", "header", "reason"),
    [
        ("src/session/a.cc", '"src/core/lease/lease.h"', None),
        ("src/ops/device/a.cuh", '"graphlease/recorder.h"', None),
        ("src/model/a.cc", '"src/base/messages.h"', None),
        ("plugin/a.h", "<onnxruntime_c_api.h>", None),
        (
            "src/lease/a.cc",
            '"src/core/recorder/recorder_state.h"',
            "in src/session, above src/lease",
        ),
        ("src/ops/device/a.cu", "<src/model/ir/step.h>", "in src/model, above src/ops"),
        ("src/memory/a.h", '"graphlease/session.h"', "in src/session, above src/memory"),
        ("include/graphlease/a.h", '"graphlease/ops/matmul.h"', "above src/session"),
        ("include/graphlease/a.h", '"src/base/messages.h"', "not installed"),
        ("src/cuda/a.cc", '"../session/lane.h"', "in no layer"),
        ("plugin/a.cc", '"tests/core/sim/simulator.h"', "in no layer"),
        ("src/new/a.cc", "<vector>", "its folder is in no layer"),
        ("src/model/a.cc", "<cuda_fp16.h>", "brings CUDA"),
        ("src/model/a.cc", '"src/kernels/matmul/matmul.h"', "brings CUDA"),
        ("src/executor/a.cc", '"onnxruntime_c_api.h"', "only the plugin"),
    ],
)
def test_an_include_may_only_point_down(tmp_path, file, header, reason):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f"// A file.\n#include {header}\n")
    findings = list(wrong_includes(tmp_path))
    if reason is None:
        assert findings == []
    else:
        [finding] = findings
        assert finding.startswith(f"{file}:2: ") and reason in finding
