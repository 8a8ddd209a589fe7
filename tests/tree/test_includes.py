"""The checker, on a project of one file. CTest runs it on this one, which a bundle lacks."""

import pytest

from tests.tree.check_includes import wrong_includes


@pytest.mark.parametrize(
    ("file", "header", "reason"),
    [
        ("src/core/session/a.cc", '"src/core/lease/lease.h"', None),
        ("src/kernels/device/a.cuh", '"graphlease/recorder.h"', None),
        ("src/model/a.cc", '"src/base/messages.h"', None),
        ("plugin/a.h", "<onnxruntime_c_api.h>", None),
        ("src/core/lease/a.cc", '"src/core/graph/b.h"', "in src/core/graph, above src/core/lease"),
        ("src/kernels/device/a.cu", "<src/model/ir/step.h>", "never include each other"),
        ("src/kernels/norm/a.cc", '"src/kernels/matmul/b.h"', "beside src/kernels/norm"),
        ("src/model/ir/a.h", '"src/model/planner.h"', "in src/model, above src/model/ir"),
        ("src/model/a.cc", '"src/core/runtime/holder.h"', "never include each other"),
        ("src/core/session/a.cc", '"src/model/ir/view.h"', "above src/core/session"),
        ("src/core/memory/a.h", '"graphlease/session.h"', "above src/core/memory"),
        ("include/graphlease/a.h", '"graphlease/ops/matmul.h"', "in src/ops, above"),
        ("include/graphlease/a.h", '"src/base/messages.h"', "not installed"),
        ("src/core/cuda/a.cc", '"../session/dispatcher.h"', "in no layer"),
        ("plugin/a.cc", '"tests/core/sim/simulator.h"', "in no layer"),
        ("src/new/a.cc", "<vector>", "its folder is in no layer"),
        ("src/model/a.cc", "<cuda_fp16.h>", "brings CUDA"),
        ("src/model/a.cc", '"src/ops/cublas_product.h"', "brings CUDA"),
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
