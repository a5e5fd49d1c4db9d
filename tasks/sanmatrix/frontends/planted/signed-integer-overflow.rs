use std::hint::black_box;

fn main() {
    black_box(unsafe { black_box(i32::MAX).unchecked_add(1) });
}
