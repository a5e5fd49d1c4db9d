// sanmatrix: finding heap-use-after-free
use std::hint::black_box;

#[cfg_attr(test, test)]
fn main() {
    let block = black_box(Box::into_raw(Box::new(1_i32)));
    unsafe {
        drop(Box::from_raw(block));
        // Valgrind overlooks a read whose value is not used, unless it is told not to.
        black_box(block).read_volatile();
    }
}
