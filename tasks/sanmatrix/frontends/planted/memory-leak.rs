// sanmatrix: finding memory-leak
use std::hint::black_box;

#[cfg_attr(test, test)]
fn main() {
    for _ in 0..16 {
        black_box(Box::into_raw(Box::new([1_u8; 40])));
    }
}
