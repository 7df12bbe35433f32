from types import SimpleNamespace

import pytest

from benchmark.sweep import memory

V1_LIST, V2_LIST = "5:cpu,cpuacct:/other\n4:memory:/job/step\n0::/\n", "0::/job/step\n"


def create_v1_files(limit, usage):
    statistics = "active_file 1\ntotal_active_file 30\ntotal_inactive_file 20\n"
    return {"memory.limit_in_bytes": limit, "memory.usage_in_bytes": usage, "memory.stat": statistics}


def create_v2_files(limit, usage):
    return {"memory.max": limit, "memory.current": usage, "memory.stat": "active_file 30\ninactive_file 20\n"}


@pytest.mark.parametrize(
    ("cgroup_list", "groups", "expected"),
    [
        (
            V1_LIST,
            {"memory/job/step": create_v1_files(2**63 - 4096, 9), "memory/job": create_v1_files(900, 400)},
            550,
        ),
        (V1_LIST, {"memory": create_v1_files(900, 400)}, 550),
        (V2_LIST, {"job/step": create_v2_files("max", 9), "job": create_v2_files(900, 400)}, 550),
        (V2_LIST, {"job/step": create_v2_files(900, 990)}, 0),
        (V2_LIST, {"job/step": create_v2_files(9000, 400)}, 1000),
        (None, {}, 1000),
    ],
)
def test_available_memory_is_within_the_free_part_of_each_cgroup(
    tmp_path, monkeypatch, cgroup_list, groups, expected
):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=1000))
    monkeypatch.setattr(memory, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "CGROUP_LIST_PATH", tmp_path / "list")
    if cgroup_list:
        (tmp_path / "list").write_text(cgroup_list)
    for group, files in groups.items():
        (tmp_path / group).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (tmp_path / group / name).write_text(str(content))
    assert memory.get_available_memory() == expected
