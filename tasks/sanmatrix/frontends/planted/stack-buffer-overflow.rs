// sanmatrix: finding stack-buffer-overflow
use std::hint::black_box;

#[cfg_attr(test, test)]
fn main() {
    let bytes = [0_u8; 4];
    unsafe {
        black_box(black_box(bytes.as_ptr()).add(black_box(4)).read_volatile());
    }
}
