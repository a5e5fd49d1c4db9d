// sanmatrix: finding data-race
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

static mut CONTESTED: u64 = 0;
static WRITTEN: AtomicU64 = AtomicU64::new(0);

fn write(value: u64) {
    unsafe { *black_box(std::ptr::addr_of_mut!(CONTESTED)) = value }
}

#[cfg_attr(test, test)]
fn main() {
    let other = thread::spawn(|| {
        write(1);
        WRITTEN.store(1, Relaxed);
    });
    while WRITTEN.load(Relaxed) == 0 {
        thread::yield_now();
    }
    write(2);
    other.join().unwrap();
}
