use std::hint::black_box;

#[cfg_attr(test, test)]
fn main() {
    black_box(unsafe { black_box(i32::MAX).unchecked_add(1) });
}
