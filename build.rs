//! Link options that make the release program smaller in memory. Each is used only where a trial link with it runs.

use std::{env, path::Path, process::Command};

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

fn works(option: &str) -> bool {
    let trial = Path::new(&variable("OUT_DIR")).join("trial");
    let (source, mut rustc) = (trial.with_extension("rs"), Command::new(variable("RUSTC")));
    rustc.arg(&source).arg("-o").arg(&trial).arg(format!("-Clink-arg={option}"));
    // They may choose another linker.
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let succeeds = |command: &mut Command| command.output().is_ok_and(|output| output.status.success());
    std::fs::write(&source, "fn main() { println!() }").is_ok()
        && succeeds(&mut rustc)
        && succeeds(&mut Command::new(&trial))
}

fn main() {
    println!("cargo::rerun-if-changed=hot-code.ld");
    let target = variable("TARGET");
    if variable("PROFILE") == "release" && target == variable("HOST") && target.ends_with("linux-gnu") {
        let layout = format!("-Wl,-T,{}/hot-code.ld", variable("CARGO_MANIFEST_DIR"));
        for option in ["-Wl,-z,pack-relative-relocs", &layout].into_iter().filter(|option| works(option)) {
            println!("cargo::rustc-link-arg-bins={option}");
        }
    }
}
