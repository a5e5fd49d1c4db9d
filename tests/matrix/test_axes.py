import pytest

from sanmatrix.errors import ConfigError
from sanmatrix.matrix import axes

pytestmark = pytest.mark.quick

SPELLINGS = {
    ("sanitizer", "asan"): ["asan", "ASan", " address ", "AddressSanitizer", "-fsanitize=address"],
    ("sanitizer", "asan+ubsan"): ["address,undefined", "ubsan+asan", "ASan + UBSan"],
    ("sanitizer", "ubsan"): ["undefined", "UndefinedBehaviorSanitizer"],
    ("sanitizer", "tsan"): ["thread", "Thread Sanitizer"],
    ("sanitizer", "drmemory"): ["Dr. Memory"],
    ("opt", "O2"): ["O2", "-O2", "o2", "/O2", "2", 2],
    ("opt", "Os"): ["-Os", "OS", "s"],
    ("platform", "linux-aarch64"): ["linux-arm64", "linux/arm64", "aarch64-unknown-linux-gnu"],
    ("platform", "linux-x86_64"): ["Linux-X86_64", "linux-64", "linux_amd64"],
    ("platform", "macos-arm64"): ["osx-arm64", "darwin-aarch64"],
    ("platform", "windows-x86_64"): ["win-64", "windows-x64"],
    ("threads", 4): [4, "4", "t4"],
}


@pytest.mark.parametrize(("axis", "meaning"), SPELLINGS)
def test_usual_spellings_mean_the_same_alone_or_in_a_list(axis, meaning):
    spellings = SPELLINGS[axis, meaning]
    assert axes.read(axis, spellings, "key") == (meaning,) * len(spellings)
    assert axes.read(axis, spellings[0], "key") == (meaning,)


@pytest.mark.parametrize(
    ("axis", "text"),
    [
        *[("sanitizer", text) for text in ("asan+tsan", "asan+none", "asan,", "hwasan", "")],
        *[("opt", text) for text in ("O4", "Ofast", "-O", "O0,O2", "02", "")],
        *[("platform", text) for text in ("linux", "macos-x86_64", "windows-arm64")],
        *[("threads", text) for text in (0, -1, "1,4", "1.5", 4097)],
    ],
)
def test_a_value_that_would_need_a_guess_is_refused(axis, text):
    with pytest.raises(ConfigError, match=r"^key\[0\]: "):
        axes.read(axis, [text], "key")
