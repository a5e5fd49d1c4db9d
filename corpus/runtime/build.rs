//! Builds the C part with `CC`, `CFLAGS` and `AR`, so that it can be instrumented like the Rust part.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

const SOURCES: [&str; 2] = ["arena", "text"];

fn main() {
    println!("cargo::rerun-if-changed=c");
    println!("cargo::rerun-if-changed=include");
    let out = PathBuf::from(from_cargo("OUT_DIR"));
    let archive = out.join(match from_cargo("CARGO_CFG_TARGET_ENV").as_str() {
        "msvc" => "refrt_c.lib",
        _ => "librefrt_c.a",
    });

    let objects = SOURCES.map(|name| compile(name, &out));
    let mut pack = Command::new(setting("AR", "ar"));
    run(pack.arg("crs").arg(&archive).args(objects));

    println!("cargo::rustc-link-search=native={}", out.display());
    println!("cargo::rustc-link-lib=static=refrt_c");
}

fn compile(name: &str, out: &Path) -> PathBuf {
    let object = out.join(format!("{name}.o"));
    let mut compile = Command::new(setting("CC", "cc"));
    compile.arg(format!("-O{}", from_cargo("OPT_LEVEL")));
    if from_cargo("DEBUG") != "false" {
        compile.arg("-g");
    }
    // clang rejects the flag for Windows, where all code is relocatable.
    if from_cargo("CARGO_CFG_TARGET_OS") != "windows" {
        compile.arg("-fPIC");
    }
    // After the defaults, so that the caller's flags win.
    compile.args(setting("CFLAGS", "").split_whitespace());
    run(compile.args(["-c", &format!("c/{name}.c"), "-o"]).arg(&object));
    object
}

fn from_cargo(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("{name}: {error}"))
}

fn setting(name: &str, default: &str) -> String {
    println!("cargo::rerun-if-env-changed={name}");
    match env::var(name) {
        Ok(value) if !value.is_empty() => value,
        Ok(_) | Err(env::VarError::NotPresent) => default.to_owned(),
        Err(error) => panic!("{name}: {error}"),
    }
}

fn run(command: &mut Command) {
    match command.status() {
        Ok(status) => assert!(status.success(), "{command:?} ended with {status}"),
        Err(error) => panic!("cannot start {command:?}: {error}"),
    }
}
