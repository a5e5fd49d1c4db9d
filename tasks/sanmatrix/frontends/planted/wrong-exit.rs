// sanmatrix: exit 0
fn main() {
    std::process::exit(3);
}
