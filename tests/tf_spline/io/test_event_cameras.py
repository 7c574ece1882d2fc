"""The cameras' binary formats: files from other libraries, and words made from the specifications."""

import struct

import numpy as np
import pytest

from tests.support.capped import assert_refused
from tests.support.event_samples import FOLDER, SIZE, assert_events, assert_named, sample
from tf_spline import io
from tf_spline.io import event_source

FILES = sorted(path.name for path in FOLDER.iterdir() if "stereo" not in path.name)
AEDAT3 = b"#!AER-DAT3.1\r\n#Format: RAW\r\n#Source 1: DVS128\r\n#!END-HEADER\r\n"


@pytest.fixture
def write(tmp_path):
    def write(name, *parts):
        (tmp_path / name).write_bytes(b"".join(parts))
        return tmp_path / name

    return write


@pytest.fixture(params=[event_source.BLOCK, 1, 7])
def any_block(request, monkeypatch):
    """A decoder's state must carry across blocks."""
    monkeypatch.setattr(event_source, "BLOCK", request.param)


def nmnist(*events):
    return b"".join(bytes([x, y]) + (p << 23 | t).to_bytes(3, "big") for x, y, t, p in events)


def words(dtype, *values):
    return np.array(values, dtype).tobytes()


def aedat3_packet(events, kind=1, source=1, overflow=0, invalid=(), spare=0):
    body = b"".join(
        struct.pack("<Ii", x << 17 | y << 2 | p << 1 | (number not in invalid), t)
        for number, (x, y, t, p) in enumerate(events)
    )
    counts = len(events) + spare, len(events), len(events) - len(invalid)
    return struct.pack("<hhiiiiii", kind, source, 8, 4, overflow, *counts) + body + b"\xff" * 8 * spare


@pytest.mark.parametrize("name", FILES)
def test_files_of_other_libraries(name):
    assert_events(io.read_events(FOLDER / name), sample())
    assert io.sensor_size(FOLDER / name) == (None if "expelliarmus" in name else SIZE)


@pytest.mark.usefixtures("any_block")
def test_vectors_across_blocks():
    assert_events(io.read_events(FOLDER / "faery_evt3.raw"), sample())


@pytest.mark.usefixtures("any_block")
def test_nmnist_overflow_markers_and_wrap_around(write):
    marker = (0, 240, 0, 0)
    path = write("a.BIN", nmnist((1, 2, 8000, 1), marker, (239, 179, 5, 0), marker, marker, (3, 4, 7, 1)))
    assert io.read_events(path).tolist() == [(1, 2, 8000, 1), (239, 179, 8197, 0), (3, 4, 3 * 8192 + 7, 1)]
    path = write("b.bin", nmnist((1, 2, 2**23 - 1, 0), (3, 4, 6, 1)))
    assert io.read_events(path)["t"].tolist() == [2**23 - 1, 2**23 + 6]


@pytest.mark.usefixtures("any_block")
def test_dat_wraps_around(write):
    address = 1 << 28 | 719 << 14 | 1279
    path = write("a.dat", b"% Version 2\n\x0c\x08", words("<u4", 5, 0, 2**32 - 1, address, 3, address))
    assert io.read_events(path).tolist() == [
        (0, 0, 5, 0),
        (1279, 719, 2**32 - 1, 1),
        (1279, 719, 2**32 + 3, 1),
    ]


@pytest.mark.usefixtures("any_block")
def test_evt2_wraps_around_and_skips_triggers(write):
    on, off = 1 << 28 | 63 << 22 | 5 << 11 | 6, 2 << 22 | 7 << 11 | 8
    path = write("a.raw", b"% evt 2.0\n% end\n", words("<u4", 0x8FFFFFFF, on, 0xA0000001, 0x80000000, off))
    assert io.read_events(path).tolist() == [(5, 6, 2**34 - 1, 1), (7, 8, 2**34 + 2, 0)]


@pytest.mark.usefixtures("any_block")
def test_evt3_wraps_around_and_keeps_its_states(write):
    stream = [0x8FFF, 0x6005, 0x0003, 0x2804, 0x8FFF, 0xA001, 0x2005]  # The same TIME_HIGH keeps TIME_LOW.
    stream += [0x8000, 0x2006, 0x6001, 0x0809, 0x3810, 0x4801, 0x5F81, 0x4001]  # VECT_8 has 4 unused bits.
    vectors = [(x, 9, 2**24 + 1, 1) for x in (16, 27, 28, 35, 36)]
    expected = [(4, 3, 2**24 - 4091, 1), (5, 3, 2**24 - 4091, 0), (6, 3, 2**24, 0), *vectors]
    path = write("a.raw", b"% format EVT3;height=10;width=40\n", words("<u2", *stream))
    assert io.read_events(path).tolist() == expected
    assert io.sensor_size(path) == (40, 10)


def test_evt3_drops_what_precedes_its_states_and_lets_time_step_back(write):
    stream = [0x2001, 0x8001, 0x600C, 0x2002, 0x0007, 0x4FFF, 0x2003, 0x8001, 0x6001, 0x2004]
    path = write("a.raw", b"% evt 3.0\n", words("<u2", *stream))
    assert io.read_events(path).tolist() == [(3, 7, 4108, 0), (4, 7, 4097, 0)]


def test_data_may_start_with_the_headers_mark(write):
    path = write("a.raw", b"% evt 3.0\n", words("<u2", 0x8025, 0x000A, 0x2001))
    assert io.read_events(path).tolist() == [(1, 10, 0x25 << 12, 0)]
    path = write("a.aedat", b"#!AER-DAT2.0\r\n", words(">u4", 140 << 22 | 3 << 12, 10))
    assert io.read_events(path).tolist() == [(3, 140, 10, 0)]


@pytest.mark.parametrize("chip", [b"", b"# AEChip: eu.seebetter.ini.chips.davis.Davis346red\r\n"])
def test_aedat2_of_a_davis(write, chip):
    on, off = 259 << 22 | 345 << 12 | 1 << 11, 2 << 22 | 1 << 12
    pairs = words(">u4", on, 2**32 - 2, 1 << 31 | 77, 2**32 - 1, 1 << 10, 0, off, 4)
    path = write("a.aedat", b"#!AER-DAT2.0\r\n", chip, pairs)
    assert io.read_events(path).tolist() == [(345, 259, 2**32 - 2, 1), (1, 2, 2**32 + 4, 0)]
    assert io.sensor_size(path) == ((346, 260) if chip else None)


@pytest.mark.parametrize(
    ("name", "version", "layout"), [("a.aedat", b"2.0", ">II"), ("a.dat", b"1.0", ">HI")]
)
def test_aedat_of_a_dvs128(write, name, version, layout):
    pairs = [
        struct.pack(layout, *pair) for pair in [(127 << 8 | 5 << 1 | 1, 10), (1 << 15, 11), (6 << 1, 12)]
    ]
    path = write(name, b"#!AER-DAT" + version + b"\r\n# Timestamps tick is 1 us\r\n", *pairs)
    assert io.read_events(path).tolist() == [(5, 127, 10, 1), (6, 0, 12, 0)]


def test_aedat3(write):
    first = aedat3_packet([(1, 2, 10, 1), (9, 9, 11, 0), (127, 3, 2**31 - 1, 0)], invalid=[1], spare=2)
    special, later = aedat3_packet([(0, 0, 12, 0)], kind=0), aedat3_packet([(4, 5, 6, 1)], overflow=1)
    path = write("a.aedat", AEDAT3, first, special, later)
    assert io.read_events(path).tolist() == [(1, 2, 10, 1), (127, 3, 2**31 - 1, 0), (4, 5, 2**31 + 6, 1)]
    assert io.sensor_size(path) == (128, 128)


def test_one_of_several_cameras(write):
    stereo = FOLDER / "dv_stereo.aedat4"
    assert_named(stereo, "several event streams: pass stream='0' or '1'")
    assert_named(stereo, "no event stream '2'", stream=2)
    assert_events(io.read_events(stereo, stream=1), sample()[:30])
    assert io.sensor_size(stereo, stream=1) == (400, 300)

    header = AEDAT3.replace(b"#!END", b"#Source 2: DAVIS240C\r\n#!END")
    path = write("a.aedat", header, aedat3_packet([(1, 2, 3, 1)]), aedat3_packet([(200, 5, 6, 0)], source=2))
    assert_named(path, "several event streams")
    assert io.read_events(path, stream=2).tolist() == [(200, 5, 6, 0)]


@pytest.mark.parametrize("name", FILES)
def test_a_cut_file_is_named(write, name):
    content = (FOLDER / name).read_bytes()
    for length in (1, 9, 17, len(content) // 2 if "aedat" in name else len(content) - 1):
        assert_named(write(name, content[:length]), "truncated|no Prophesee")


@pytest.mark.parametrize("suffix", io.EVENT_SUFFIXES)
def test_a_foreign_file_is_named(write, rng, suffix):
    prose = b"Neither this line nor the next one holds any event at all.\n" * 40
    for content in b"", bytes(4000), rng.bytes(4000), prose, rng.random(1000, np.float32).tobytes():
        assert_named(write("a" + suffix, content), "Cannot read")


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("a.dat", b"% Version 2\n\x00\x08"),
        ("a.raw", b"% evt 2.0\n"),
        ("a.raw", b"% evt 3.0\n"),
        ("a.aedat", b"#!AER-DAT2.0\r\n"),
        ("a.aedat", AEDAT3),
        ("a.aedat4", b"#!AER-DAT4.0\r\n"),
    ],
)
def test_noise_or_zeros_after_a_header_are_named(write, rng, name, header):
    for body in rng.bytes(4000), bytes(4000):
        assert_named(write(name, header, body), "damaged|truncated|cannot be decoded")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.png", b"data", "must end in one of .bin"),
        ("a.bin", nmnist((1, 2, 3, 1))[:4], "no multiple of 5"),
        ("a.raw", b"% format EVT21;height=720;width=1280\n", "names evt21"),
        ("a.raw", b"% date 2020\n", "names no encoding"),
        ("a.raw", b"% evt 3.0\n" + words("<u2", 3, 0x2001), "set no time"),
        (
            "a.raw",
            b"% evt 3.0\n% geometry 4x4\n" + words("<u2", 0x8000, 3, 0x2004),
            "x=4, y=3, outside its 4 x 4",
        ),
        ("a.dat", b"% Version 2\n\x0e\x08", "type 14"),
        ("a.aedat", b"#!AER-DAT2.0\r\n# AEChip: ch.unizh.CochleaAMS1c\r\n", "cochleaams1c"),
        ("a.aedat", AEDAT3.replace(b"RAW", b"SerializedTS"), "compressed as serializedts"),
        ("a.aedat", AEDAT3 + aedat3_packet([(1, 2, 3, 1)] * 2)[:-8], "truncated"),
        ("a.aedat", b"#!AER-DAT5.0\r\n", "version 5.0"),
    ],
)
def test_what_is_not_read_is_named(write, name, content, message):
    assert_named(write(name, content), message)


def test_declared_sizes_are_not_trusted(write):
    huge = struct.pack("<hhiiiiii", 1, 1, 8, 4, 0, *[2**31 - 1] * 3)
    assert_refused("truncated", io.read_events, write("a.aedat", AEDAT3, huge))
    content = (FOLDER / "dv_lz4.aedat4").read_bytes()
    first_packet = 18 + int.from_bytes(content[14:18], "little")
    for at in 14, 18, first_packet + 4:  # The header's size, its root table, and a packet's size.
        path = write("a.aedat4", content[:at], b"\xf0\xff\xff\xff", content[at + 4 :])
        assert_refused("damaged", io.read_events, path)


@pytest.mark.parametrize("name", FILES)
def test_random_damage_raises_only_value_errors(write, rng, name):
    content, refused = np.fromfile(FOLDER / name, np.uint8), 0
    for _ in range(40):
        damaged = content.copy()
        damaged[(len(content) * rng.random(3) ** 3).astype(int)] = rng.integers(256, size=3)
        try:
            io.as_events(io.read_events(write(name, damaged.tobytes())))
        except ValueError as error:
            assert name in str(error)
            refused += 1
    assert refused > 5
