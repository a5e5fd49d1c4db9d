// sanmatrix: exit 0
use std::hint::black_box;

#[cfg_attr(test, test)]
fn main() {
    let values = black_box(vec![20, 22]);
    assert_eq!(values.iter().sum::<i32>(), 42);
}
