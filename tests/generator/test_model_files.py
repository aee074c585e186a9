import io
import subprocess
import sys
import zipfile

import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from healthgym_env import HealthGymError, load_model


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def packed(members, folder):
    path = folder / "changed.hgym"
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def works_or_is_refused(path):
    try:
        assert len(load_model(path).sample(3)) == 3
    except HealthGymError as error:
        assert str(error)


@pytest.mark.parametrize("content", [b"", b"not a zip", b"PK\x05\x06" + bytes(18)])
def test_another_kind_of_file_is_refused_by_name(tmp_path, content):
    (tmp_path / "odd.hgym").write_bytes(content)
    with pytest.raises(HealthGymError, match=r"odd\.hgym: is damaged"):
        load_model(tmp_path / "odd.hgym")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(HealthGymError, match="no such model file"):
        load_model(tmp_path / "absent.hgym")


def test_a_file_cut_short_or_lacking_a_member_is_refused(saved, tmp_path):
    (tmp_path / "cut.hgym").write_bytes(saved.read_bytes()[:-200])
    with pytest.raises(HealthGymError, match="damaged"):
        load_model(tmp_path / "cut.hgym")
    members = members_of(saved)
    for missing in members:
        with pytest.raises(HealthGymError, match="damaged"):
            load_model(packed({name: part for name, part in members.items() if name != missing}, tmp_path))


@given(place=st.floats(0, 1, exclude_max=True), byte=st.integers(0, 255), near_end=st.booleans())
def test_a_changed_byte_gives_our_own_error(saved, tmp_path_factory, place, byte, near_end):
    content = bytearray(saved.read_bytes())
    content[-1 - int(place * (500 if near_end else len(content)))] = byte
    path = tmp_path_factory.getbasetemp() / "byte.hgym"
    path.write_bytes(content)
    works_or_is_refused(path)


@settings(max_examples=120)
@given(data=st.data())
def test_a_changed_member_with_a_right_checksum_gives_our_own_error(saved, tmp_path_factory, data):
    members = members_of(saved)
    name = data.draw(st.sampled_from(sorted(members)))
    content = bytearray(members[name])
    for _ in range(data.draw(st.integers(1, 3))):
        content[data.draw(st.integers(0, min(len(content), 8000) - 1))] = data.draw(st.integers(0, 255))
    works_or_is_refused(packed(members | {name: bytes(content)}, tmp_path_factory.getbasetemp()))


def test_a_later_format_is_refused_with_its_number(saved, tmp_path):
    with pytest.raises(HealthGymError, match="model format 99"):
        load_model(packed(members_of(saved) | {"manifest.json": b'{"format": 99}'}, tmp_path))


def test_an_unlisted_operator_is_refused(saved, tmp_path):
    members = members_of(saved)
    graph = onnx.load_model_from_string(members["step.onnx"])
    graph.graph.node[0].op_type = "Loop"
    with pytest.raises(HealthGymError, match=r"not allowed.*Loop"):
        load_model(packed(members | {"step.onnx": graph.SerializeToString()}, tmp_path))


def test_weights_in_an_outside_file_are_refused(saved, tmp_path):
    members = members_of(saved)
    graph = onnx.load_model_from_string(members["step.onnx"])
    weight = graph.graph.initializer[0]
    (tmp_path / "outside.bin").write_bytes(weight.raw_data)
    onnx.external_data_helper.set_external_data(weight, "outside.bin")
    with pytest.raises(HealthGymError, match="outside data"):
        load_model(packed(members | {"step.onnx": graph.SerializeToString()}, tmp_path))


def test_a_member_s_name_is_never_a_path(saved, tmp_path):
    (tmp_path / "inner").mkdir()
    load_model(packed(members_of(saved) | {"../escaped.txt": b"text"}, tmp_path / "inner"))
    assert [path.name for path in tmp_path.rglob("*.*")] == ["changed.hgym"]


def test_an_oversized_member_is_refused(saved, tmp_path):
    buffer = io.BytesIO(saved.read_bytes())
    with zipfile.ZipFile(buffer, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:  # noqa: SIM117
        with archive.open("huge.onnx", "w") as member:
            for _ in range(33):
                member.write(bytes(2**24))
    (tmp_path / "huge.hgym").write_bytes(buffer.getvalue())
    with pytest.raises(HealthGymError, match="larger than a model may be"):
        load_model(tmp_path / "huge.hgym")


def test_a_model_runs_without_torch_whatever_device_trained_it(saved):
    program = "import sys, healthgym_env as h; h.load_cohort(sys.argv[1], 3); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", program, saved], check=True)
