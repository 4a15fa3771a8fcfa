//! The `portunus` program.

fn main() -> std::process::ExitCode {
    portunus::cli::main()
}
