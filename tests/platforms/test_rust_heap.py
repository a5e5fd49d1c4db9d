"""Windows' rule for Rust's heap, played on this host with an allocator that ASan cannot see."""

from dataclasses import replace

import pytest

from sanmatrix.sanitizers.platforms import PLATFORMS
from support import CLEAN, HOST, case, gaps, why

ALLOCATOR = """
use std::alloc::{GlobalAlloc, Layout, System};
static mut POOL: [u64; 512] = [0; 512];
struct Own;
#[global_allocator]
static OWN: Own = Own;
unsafe impl GlobalAlloc for Own {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if HIDDEN { (&raw mut POOL).cast() } else { System.alloc(layout) }
    }
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !HIDDEN { System.dealloc(block, layout) }
    }
}
#[no_mangle]
pub unsafe extern "C" fn peek(p: *const i32) -> i32 { *p }
"""


@pytest.fixture(autouse=True)
def _as_on_windows(monkeypatch):
    monkeypatch.setitem(PLATFORMS, HOST, replace(PLATFORMS[HOST], rust_uses_malloc=False))


@pytest.mark.own_controls
@pytest.mark.parametrize(("hidden", "status"), [("false", "passed"), ("true", "error")])
def test_a_control_shows_whether_asan_sees_a_runtimes_heap(project, hidden, status):
    project.write("rt/Cargo.toml", '[package]\nname = "rt"\nversion = "0.1.0"\nedition = "2021"\n')
    project.write("rt/src/lib.rs", f"const HIDDEN: bool = {hidden};{ALLOCATOR}")
    project.write("t/a.c", CLEAN)
    project.programs('runtime = "rt"\n[tasks.rt]\nkind = "runtime"\nmanifest = "rt"\non = []')
    record = project.run()
    assert record.status == status, why(record)
    seen = case(record, "control/runtime/rust-heap").status == "passed"
    unseen = "ASan does not see Rust's heap" in gaps(record).get("own-allocator", "")
    assert (seen, unseen) == (status == "passed", status == "error")


@pytest.mark.own_controls
def test_rust_programs_have_a_control_on_the_stack_beside_that_of_the_heap(project):
    project.write("t/a.rs", "fn main() {}")
    project.programs(opt="O2")
    record = project.run()
    assert record.status == "passed", why(record)
    assert {"control/rust/stack-buffer-overflow", "control/rust/rust-heap"} < {
        control.id for control in record.controls
    }
