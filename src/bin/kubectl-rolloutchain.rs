//! The kubectl plugin's entry point.

use std::process::ExitCode;

use clap::Parser;
use rolloutchain::cli::{self, Arguments};

fn main() -> std::io::Result<ExitCode> {
    rolloutchain::block_on(cli::run(Arguments::parse()))
}
