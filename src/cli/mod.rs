//! The kubectl plugin. Each command, or family of commands, has a file.

mod applier;
mod arguments;
mod complete;
mod diff;
mod history;
mod list;
mod picture;
mod plan;
mod session;
mod size;
mod status;
mod steer;
mod undo;
mod webhook;
mod wrap;

use std::{
    io::{ErrorKind, Write},
    process::ExitCode,
};

pub use arguments::Arguments;
use console::style;
use thiserror::Error;

use self::{
    arguments::{Command, Format, Status},
    list::Namespaces,
    session::Session,
};
use crate::{
    client::{self, connect::ConnectError},
    resource::plain,
    yaml,
};

#[derive(Debug, Error)]
enum Error {
    /// The command line does not fit the input. Exit status 2.
    #[error("{0}")]
    Usage(String),
    /// The chain or the input is not as the command needs it.
    #[error("{0}")]
    Refused(String),
    #[error("no cluster is configured: set KUBECONFIG or pass --kubeconfig")]
    NoConfig,
    #[error("cannot use the kubeconfig ({0}); check KUBECONFIG, --kubeconfig and --context")]
    BadConfig(String),
    #[error("the RolloutChain CRD is not installed in this cluster; install the operator first")]
    NoCrd,
    #[error(transparent)]
    Cluster(#[from] client::Error),
    #[error(transparent)]
    Yaml(#[from] yaml::Error),
    #[error("cannot write the output: {0}")]
    Output(#[from] std::io::Error),
}

impl From<ConnectError> for Error {
    fn from(error: ConnectError) -> Self {
        match error {
            ConnectError::NoConfig => Self::NoConfig,
            ConnectError::BadConfig(why) => Self::BadConfig(why),
        }
    }
}

/// Runs one command. The exit status is 0 if all is well, 1 if it failed, and 2 for wrong usage.
pub async fn run(arguments: Arguments) -> ExitCode {
    // The convention wins even over CLICOLOR_FORCE.
    if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
        console::set_colors_enabled(false);
        console::set_colors_enabled_stderr(false);
    }
    match Box::pin(dispatch(arguments)).await {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has left, and does not need telling.
        Err(Error::Output(error)) if error.kind() == ErrorKind::BrokenPipe => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("{} {}", style("error:").for_stderr().red().bold(), plain(&error.to_string()));
            ExitCode::from(if matches!(error, Error::Usage(_)) { 2 } else { 1 })
        }
    }
}

async fn dispatch(Arguments { connection, command }: Arguments) -> Result<(), Error> {
    let session = Session::open(&connection);
    match command {
        Command::Status(options) => show(&session.await?, options).await,
        Command::Plan { filename } => plan::run(&session.await?, &filename).await,
        Command::Wrap(options) => wrap::run(&connection, &options).await,
        Command::Protect { stateful_sets } => applier::protect(&session.await?, &stateful_sets).await,
        Command::Suspend { name } => steer::suspend(&session.await?, &name, true).await,
        Command::Resume { name } => steer::suspend(&session.await?, &name, false).await,
        Command::Restart { name } => steer::restart(&session.await?, &name).await,
        Command::Retry { name } => steer::retry(&session.await?, &name).await,
        Command::Approve { name, step } => steer::approve(&session.await?, &name, step.as_deref()).await,
        Command::Skip { name, step, drain } => steer::skip(&session.await?, &name, step.as_deref(), drain).await,
        Command::OpenWindow { name } => steer::open_window(&session.await?, &name).await,
        Command::History { name } => history::show(&session.await?, &name).await,
        Command::Undo { name, to_revision, dry_run } => undo::run(&session.await?, &name, to_revision, dry_run).await,
        Command::RegisterWebhook { service, watched } => {
            webhook::register(&session.await?, &service, watched.as_deref()).await
        }
        Command::Completion { shell: Some(shell), .. } => complete::script(shell),
        Command::Completion { shell: None, words } => complete::candidates(&words).await,
    }
}

async fn show(session: &Session, options: Status) -> Result<(), Error> {
    let namespaces = if options.all_namespaces { Namespaces::All } else { Namespaces::Current };
    match (options.name, options.output) {
        (None, None) => list::table(session, namespaces).await,
        (None, Some(Format::Json)) => list::all_as_json(session, namespaces).await,
        (Some(name), Some(Format::Json)) => list::one_as_json(session, &name).await,
        (Some(name), None) if options.watch => status::follow(session, &name, options.timeout).await,
        (Some(name), None) => status::show(session, &name).await,
    }
}

/// Prints a line. Unlike `println!`, it does not panic on a closed pipe.
fn say(line: impl std::fmt::Display) -> Result<(), Error> {
    Ok(writeln!(std::io::stdout(), "{line}")?)
}

fn warn(message: &str) {
    eprintln!("{} {}", style("warning:").for_stderr().yellow().bold(), plain(message));
}
