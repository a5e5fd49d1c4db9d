#[cfg(test)]
fn trace(name: &str) {
    std::fs::write(format!("{}/{name}", std::env::var("TRACE").unwrap()), "").unwrap();
}

#[test]
fn sound() {
    trace("sound");
}

#[test]
fn fails() {
    trace("fails");
    panic!("it is wrong");
}

#[test]
#[ignore = "later"]
fn skips() {}
