//! Counts every block that the runtime allocates, the standard library's included.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::owner::{ACQUIRED, RELEASED};

// Relaxed for the reason given in `heap`.
static ALLOCATIONS: AtomicU64 = AtomicU64::new(0);
static RELEASES: AtomicU64 = AtomicU64::new(0);
static LIVE_BYTES: AtomicU64 = AtomicU64::new(0);

extern "C" {
    fn malloc(size: usize) -> *mut u8;
    fn free(block: *mut u8);
}

/// On Windows `System` calls `HeapAlloc`, whose blocks ASan does not see.
fn needs_malloc(layout: Layout) -> bool {
    cfg!(windows) && layout.align() <= 16
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// `realloc` keeps its default, which allocates, copies and frees. Every reallocation thus moves,
// and a pointer into the old block is always stale.
// SAFETY: `System` or `malloc` does the work, with the caller's arguments.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let block = if needs_malloc(layout) {
            malloc(layout.size())
        } else {
            System.alloc(layout)
        };
        if !block.is_null() {
            ALLOCATIONS.fetch_add(1, Relaxed);
            LIVE_BYTES.fetch_add(layout.size() as u64, Relaxed);
        }
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        RELEASES.fetch_add(1, Relaxed);
        LIVE_BYTES.fetch_sub(layout.size() as u64, Relaxed);
        if needs_malloc(layout) {
            free(block);
        } else {
            System.dealloc(block, layout);
        }
    }
}

#[repr(C)]
struct Counters {
    allocations: u64,
    releases: u64,
    live_blocks: u64,
    live_bytes: u64,
    acquired: u64,
    released: u64,
}

#[no_mangle]
extern "C" fn rt_read_counters() -> Counters {
    let releases = RELEASES.load(Relaxed);
    let allocations = ALLOCATIONS.load(Relaxed);
    Counters {
        allocations,
        releases,
        live_blocks: allocations.wrapping_sub(releases),
        live_bytes: LIVE_BYTES.load(Relaxed),
        acquired: ACQUIRED.load(Relaxed),
        released: RELEASED.load(Relaxed),
    }
}
