//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::{client::connect::KubeconfigFlags, resource::Duration};

/// Watch and steer RolloutChains, and move existing StatefulSets into one.
#[derive(Debug, Parser)]
#[command(name = "kubectl-rolloutchain", bin_name = "kubectl rolloutchain", version)]
#[command(after_help = "Examples:
  kubectl rolloutchain plan -f chain.yaml
  kubectl apply -f chain.yaml && kubectl rolloutchain status db --watch

Exit status: 0 fine, 1 failed, 2 wrong usage.")]
pub struct Arguments {
    #[command(flatten)]
    pub(super) connection: ConnectionFlags,
    #[command(subcommand)]
    pub(super) command: Command,
}

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Connection")]
pub(super) struct ConnectionFlags {
    /// The namespace [default: the context's]
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    #[command(flatten)]
    pub kubeconfig: KubeconfigFlags,
    /// How long to wait for each reply, such as 30s or 2m; 0 waits for ever
    #[arg(long, global = true, value_name = "DURATION", default_value = "15s", value_parser = seconds_or_duration)]
    pub request_timeout: Duration,
}

/// kubectl reads a bare number as seconds.
fn seconds_or_duration(text: &str) -> Result<Duration, String> {
    text.parse().map(std::time::Duration::from_secs).map(Duration).or_else(|_| text.parse())
}

#[derive(Debug, Subcommand)]
pub(super) enum Command {
    /// List the chains, or show where one stands. Fails if that one is Stalled
    #[command(after_help = "Examples:
  kubectl rolloutchain status -A
  kubectl rolloutchain status db
  kubectl rolloutchain status db --watch --timeout 30m")]
    Status(Status),
    /// Show what applying a chain would change, by a dry run on the server. Fails if it would stall
    #[command(
        after_help = "Examples:\n  kubectl rolloutchain plan -f chain.yaml\n  kustomize build . | kubectl rolloutchain plan -f -"
    )]
    Plan {
        /// Manifests with one or more chains, or - for standard input
        #[arg(short, long, value_name = "FILE")]
        filename: PathBuf,
    },
    /// Fold the StatefulSets in some manifests into one chain, and pass all else through
    #[command(after_help = "Examples:
  helm template db ./chart | kubectl rolloutchain wrap --name db --order db-primary,db-replicas
  kubectl rolloutchain wrap --chain gates.yaml -f manifests.yaml")]
    Wrap(Wrap),
    /// Keep Helm, Argo CD and Flux from deleting StatefulSets that leave their manifests
    #[command(after_help = "Example:\n  kubectl rolloutchain protect db-primary db-replicas")]
    Protect {
        /// The StatefulSets
        #[arg(required = true, value_name = "STATEFULSET")]
        stateful_sets: Vec<String>,
    },
    /// Stop a chain between two pods
    #[command(after_help = "Example:\n  kubectl rolloutchain suspend db")]
    Suspend {
        /// The chain
        name: String,
    },
    /// Let a suspended chain go on
    #[command(after_help = "Example:\n  kubectl rolloutchain resume db")]
    Resume {
        /// The chain
        name: String,
    },
    /// Restart every step, in order
    #[command(after_help = "Example:\n  kubectl rolloutchain restart db")]
    Restart {
        /// The chain
        name: String,
    },
    /// Run a failed hook or check, or a rolled-back revision, again
    #[command(after_help = "Example:\n  kubectl rolloutchain retry db")]
    Retry {
        /// The chain
        name: String,
    },
    /// Approve a step, or a stop of its canary, for the present revision
    #[command(
        after_help = "Examples:\n  kubectl rolloutchain approve db\n  kubectl rolloutchain approve db primary\n  kubectl rolloutchain approve db primary/2"
    )]
    Approve {
        /// The chain
        name: String,
        /// The step, or STEP/N for its Nth stop [default: what waits for approval]
        step: Option<String>,
    },
    /// Go past a step and its gates for the present revision, ready or not
    #[command(after_help = "Example:\n  kubectl rolloutchain skip db replicas")]
    Skip {
        /// The chain
        name: String,
        /// The step [default: the current one]
        step: Option<String>,
        /// Only let evictions past the step's pods that are down now, and leave its update as it is
        #[arg(long)]
        drain: bool,
    },
    /// Let the present revision roll now, whatever the chain's windows say
    #[command(after_help = "Example:\n  kubectl rolloutchain open-window db")]
    OpenWindow {
        /// The chain
        name: String,
    },
    /// List a chain's revisions
    #[command(after_help = "Example:\n  kubectl rolloutchain history db")]
    History {
        /// The chain
        name: String,
    },
    /// Put an earlier revision's templates back into the spec
    #[command(
        after_help = "Examples:\n  kubectl rolloutchain undo db --dry-run\n  kubectl rolloutchain undo db --to-revision 3"
    )]
    Undo {
        /// The chain
        name: String,
        /// The revision [default: the last completed one with other templates]
        #[arg(long, value_name = "N")]
        to_revision: Option<i64>,
        /// Show what would change, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Register the admission webhook of an operator that watches one namespace. Needs an admin
    #[command(
        after_help = "Example:\n  kubectl rolloutchain -n rolloutchain register-webhook rolloutchain-webhook --watched data"
    )]
    RegisterWebhook {
        /// The webhook's Service, in the operator's namespace
        service: String,
        /// The operator's watchNamespace [default: its own]
        #[arg(long, value_name = "NAMESPACE")]
        watched: Option<String>,
    },
    /// Print a completion script for the command kubectl-rolloutchain
    #[command(after_help = "Example:\n  source <(kubectl rolloutchain completion bash)

`kubectl rolloutchain <TAB>` needs no script, only kubectl_complete-rolloutchain on PATH.")]
    Completion {
        /// The shell
        #[arg(required_unless_present = "words")]
        shell: Option<clap_complete::Shell>,
        /// In place of a script, print the candidates for the last of these words
        #[arg(last = true, conflicts_with = "shell")]
        words: Vec<String>,
    },
}

#[derive(Debug, Args)]
pub(super) struct Status {
    /// The chain [default: list them all]
    pub name: Option<String>,
    /// List the chains of all namespaces
    #[arg(short = 'A', long, conflicts_with = "name")]
    pub all_namespaces: bool,
    /// Print the objects, as kubectl get does
    #[arg(short, long, value_name = "FORMAT", conflicts_with = "watch")]
    pub output: Option<Format>,
    /// Follow the chain until it is Ready or Stalled
    #[arg(short, long, requires = "name", conflicts_with = "all_namespaces")]
    pub watch: bool,
    /// Fail if watching takes longer, such as 90s or 30m
    #[arg(long, requires = "watch", value_name = "DURATION")]
    pub timeout: Option<Duration>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(super) enum Format {
    Json,
}

#[derive(Debug, Args)]
pub(super) struct Wrap {
    /// The chain's name
    #[arg(long, required_unless_present = "chain")]
    pub name: Option<String>,
    /// The StatefulSets to fold, first to last. Needed if there are several
    #[arg(long, value_delimiter = ',', value_name = "A,B", conflicts_with = "chain")]
    pub order: Vec<String>,
    /// A chain without templates, which gives the order, gates and policies
    #[arg(long, value_name = "FILE")]
    pub chain: Option<PathBuf>,
    /// The manifests, as YAML or JSON, or - for standard input. May be repeated
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    pub filename: Vec<PathBuf>,
    /// Do not look in the cluster for StatefulSets that would be pruned
    #[arg(long)]
    pub offline: bool,
}
