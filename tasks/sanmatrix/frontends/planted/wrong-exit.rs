// sanmatrix: exit 0
#[cfg_attr(test, test)]
fn main() {
    std::process::exit(3);
}
