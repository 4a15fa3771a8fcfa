//! Packs the program's relocations where the linker and the C library both can, which saves a megabyte of
//! file and of memory.

use std::{env, path::Path, process::Command};

const PACK: &str = "-Wl,-z,pack-relative-relocs";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let variable = |name| env::var(name).unwrap_or_default();
    if variable("TARGET") != variable("HOST") || !variable("TARGET").ends_with("linux-gnu") {
        return;
    }
    let probe = Path::new(&variable("OUT_DIR")).join("probe");
    let source = probe.with_extension("rs");
    let succeeds = |command: &mut Command| command.output().is_ok_and(|output| output.status.success());
    if std::fs::write(&source, "fn main() { println!() }").is_ok()
        && succeeds(
            Command::new(variable("RUSTC"))
                .arg(&source)
                .arg("-o")
                .arg(&probe)
                .arg(format!("-Clink-arg={PACK}")),
        )
        && succeeds(&mut Command::new(&probe))
    {
        println!("cargo::rustc-link-arg-bins={PACK}");
    }
}
