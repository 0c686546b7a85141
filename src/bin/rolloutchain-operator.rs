//! The operator's entry point.

fn main() -> std::io::Result<std::process::ExitCode> {
    rolloutchain::block_on(rolloutchain::operator_main())
}
