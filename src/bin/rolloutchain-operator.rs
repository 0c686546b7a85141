//! The operator's entry point.

// One thread is plenty for a program that waits on the API server, and keeps it small.
#[tokio::main(flavor = "current_thread")]
async fn main() -> std::process::ExitCode {
    rolloutchain::operator_main().await
}
