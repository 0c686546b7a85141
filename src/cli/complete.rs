//! Completion: a script for a shell, or the candidates for `kubectl rolloutchain <TAB>`.

use std::{
    ffi::{OsStr, OsString},
    io::Write,
    time::Duration,
};

use clap::{ArgMatches, CommandFactory, FromArgMatches};
use clap_complete::{ArgValueCompleter, CompletionCandidate, Shell};
use kube::api::ListParams;
use serde_json::Value;
use strum::{Display, EnumString};

use super::{Arguments, Error, arguments::ConnectionFlags, say, session::Session};
use crate::{
    client::Kind,
    resource::{StepSpec, plain},
    yaml::text,
};

/// A person is waiting at the prompt.
const PATIENCE: Duration = Duration::from_secs(3);
/// The last line for kubectl, which says whether the shell may offer files when there is no candidate.
const FILES: &str = ":0";
const NO_FILES: &str = ":4";

/// A value that clap cannot complete by itself. It comes back from clap as the tag of a placeholder.
#[derive(Clone, Copy, PartialEq, Eq, Display, EnumString)]
enum Wanted {
    Chain,
    Step,
    Approval,
    Revision,
    StatefulSet,
    Namespace,
    File,
}

pub(super) fn script(shell: Shell) -> Result<(), Error> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "kubectl-rolloutchain", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}

/// `words` follow the plugin's name, and the last is the one to complete.
pub(super) async fn candidates(words: &[String]) -> Result<(), Error> {
    let Some((partial, typed)) = words.split_last() else { return say(NO_FILES) };
    let mut command = Arguments::command().no_binary_name(true).mut_args(|argument| mark("", argument));
    command = command.mut_subcommands(|subcommand| {
        let name = subcommand.get_name().to_owned();
        subcommand.mut_args(|argument| mark(&name, argument))
    });
    let found =
        clap_complete::engine::complete(&mut command, words.iter().map(OsString::from).collect(), typed.len(), None);
    let mut directive = NO_FILES;
    for candidate in found.unwrap_or_default() {
        let value = candidate.get_value().to_string_lossy();
        // The shell has split `--namespace=pr` at the equals sign.
        let value = value.split_once('=').map_or(&*value, |(_, value)| value);
        match candidate.get_tag().and_then(|tag| tag.to_string().parse().ok()) {
            Some(Wanted::File) => directive = FILES,
            Some(wanted) => {
                let names = tokio::time::timeout(PATIENCE, look_up(wanted, typed)).await.ok().flatten();
                names.iter().flatten().filter(|name| name.starts_with(value)).try_for_each(|name| say(plain(name)))?;
            }
            // As in kubectl, flags are offered only after a dash.
            None if value.starts_with('-') && !partial.starts_with('-') => {}
            None => {
                say(format_args!("{value}\t{}", candidate.get_help().map(ToString::to_string).unwrap_or_default()))?;
            }
        }
    }
    say(directive)
}

fn mark(command: &str, argument: clap::Arg) -> clap::Arg {
    let wanted = match (command, argument.get_id().as_str()) {
        (_, "filename" | "kubeconfig") | ("wrap", "chain") => Wanted::File,
        (_, "namespace") => Wanted::Namespace,
        ("wrap", _) => return argument,
        (_, "name") => Wanted::Chain,
        ("approve", "step") => Wanted::Approval,
        (_, "step") => Wanted::Step,
        (_, "to_revision") => Wanted::Revision,
        (_, "stateful_sets") => Wanted::StatefulSet,
        _ => return argument,
    };
    let placeholder =
        move |partial: &OsStr| vec![CompletionCandidate::new(partial).tag(Some(wanted.to_string().into()))];
    argument.add(ArgValueCompleter::new(placeholder))
}

/// Asks the cluster that the words so far name. At a prompt, a failure is just no candidates.
async fn look_up(wanted: Wanted, typed: &[String]) -> Option<Vec<String>> {
    let matches = parse(typed)?;
    let session = Session::open(&ConnectionFlags::from_arg_matches(&matches).ok()?).await.ok()?;
    let chain = async || session.chain(matches.subcommand()?.1.try_get_one::<String>("name").ok()??).await.ok();
    let names = |objects: Vec<Value>| {
        objects.iter().filter_map(|object| text(object, "/metadata/name")).map(String::from).collect()
    };
    Some(match wanted {
        Wanted::Chain => names(session.cluster.list_metadata(Kind::Chain, &ListParams::default()).await.ok()?),
        Wanted::Step => chain().await?.spec.steps.into_iter().map(|step| step.name).collect(),
        Wanted::Approval => chain().await?.spec.steps.iter().flat_map(StepSpec::approvals).collect(),
        Wanted::Revision => chain().await?.status?.history.iter().map(|kept| kept.revision.to_string()).collect(),
        Wanted::StatefulSet => {
            names(session.cluster.list_metadata(Kind::StatefulSet, &ListParams::default()).await.ok()?)
        }
        Wanted::Namespace => {
            names(session.cluster.within(None).list_metadata(Kind::Namespace, &ListParams::default()).await.ok()?)
        }
        Wanted::File => Vec::new(),
    })
}

/// As much as an unfinished command line says.
fn parse(typed: &[String]) -> Option<ArgMatches> {
    Arguments::command().no_binary_name(true).ignore_errors(true).try_get_matches_from(typed).ok()
}
