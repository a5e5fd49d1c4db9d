// sanmatrix: finding use-of-uninitialized-value
use std::hint::black_box;

#[cfg_attr(test, test)]
fn main() {
    let mut block = Vec::<i32>::with_capacity(1);
    if unsafe { *black_box(block.as_mut_ptr()) } == 7 {
        println!("seven");
    }
}
