//! `status` without a name, and its JSON form.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::ListParams;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::{
    Error, picture, say,
    session::{Session, WholeChain},
    status,
};
use crate::{
    client::Kind,
    planner::settled_status,
    resource::{ConditionType, RolloutChain, plain},
};

const HEADINGS: [&str; 8] = ["NAMESPACE", "NAME", "PHASE", "REVISION", "DONE", "STEP", "REASON", "AGE"];
const NONE: &str = "-";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Namespaces {
    Current,
    All,
}

/// A chain as the server sent it, so that one that cannot be read does not hide the others.
#[derive(Deserialize)]
struct Listed(Box<RawValue>);

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Metadata {
    name: Option<String>,
    namespace: Option<String>,
    creation_timestamp: Option<Time>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Printed<'a> {
    Tidied(Value),
    /// It nests too deeply to be taken apart.
    Verbatim(&'a RawValue),
}

impl Listed {
    fn metadata(&self) -> Metadata {
        #[derive(Deserialize)]
        struct Head {
            metadata: Metadata,
        }
        serde_json::from_str::<Head>(self.0.get()).map(|head| head.metadata).unwrap_or_default()
    }

    fn read(&self) -> Option<RolloutChain> {
        serde_json::from_str::<WholeChain>(self.0.get()).ok().map(Into::into)
    }

    fn printed(&self) -> Printed<'_> {
        self.0
            .get()
            .parse()
            .map_or(Printed::Verbatim(&self.0), |object| Printed::Tidied(without_managed_fields(object)))
    }
}

pub(super) async fn table(session: &Session, namespaces: Namespaces) -> Result<(), Error> {
    let chains = chains(session, namespaces).await?;
    if chains.is_empty() {
        match namespaces {
            Namespaces::Current => eprintln!("No chains in namespace {}; -A looks in all.", plain(&session.namespace)),
            Namespaces::All => eprintln!("No chains in any namespace."),
        }
        return Ok(());
    }
    let now = Timestamp::now();
    let rows: Vec<_> =
        [HEADINGS.map(String::from)].into_iter().chain(chains.iter().map(|chain| row(chain, now))).collect();
    let width = |column| rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.chars().count()).max();
    let widths: Vec<_> = (0..HEADINGS.len()).filter_map(width).collect();
    rows.iter().try_for_each(|row| {
        let cells = row.iter().zip(&widths).skip((namespaces == Namespaces::Current).into());
        say(cells.map(|(cell, width)| format!("{cell:width$}")).collect::<Vec<_>>().join("   ").trim_end())
    })
}

/// A `List`, as `kubectl get` prints one.
pub(super) async fn all_as_json(session: &Session, namespaces: Namespaces) -> Result<(), Error> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct List<'a> {
        api_version: &'a str,
        kind: &'a str,
        items: Vec<Printed<'a>>,
    }
    let chains = chains(session, namespaces).await?;
    say_as_json(&List { api_version: "v1", kind: "List", items: chains.iter().map(Listed::printed).collect() })
}

/// Like the picture, it fails if the chain is Stalled.
pub(super) async fn one_as_json(session: &Session, name: &str) -> Result<(), Error> {
    let chain: Listed = session.read_chain(name).await?;
    say_as_json(&chain.printed())?;
    chain.read().as_ref().and_then(status::verdict).unwrap_or(Ok(()))
}

fn say_as_json(object: &impl Serialize) -> Result<(), Error> {
    say(serde_json::to_string_pretty(object).map_err(std::io::Error::from)?)
}

async fn chains(session: &Session, namespaces: Namespaces) -> Result<Vec<Listed>, Error> {
    let cluster = session.cluster.within((namespaces == Namespaces::Current).then_some(&session.namespace));
    match cluster.list(Kind::Chain, &ListParams::default()).await {
        Err(error) if error.is_not_found() => Err(Error::NoCrd),
        listed => Ok(listed?),
    }
}

fn row(listed: &Listed, now: Timestamp) -> [String; HEADINGS.len()] {
    let (metadata, chain) = (listed.metadata(), listed.read());
    // A status of an earlier spec would say Ready of a rollout that has not begun.
    let status = chain.as_ref().and_then(settled_status);
    let reason = match (&chain, status) {
        (None, _) => Some("Unreadable".into()),
        (_, None) => Some("WaitingForOperator".into()),
        (_, Some(status)) => status.condition(ConditionType::Ready).map(|ready| ready.reason.clone()),
    };
    [
        metadata.namespace,
        metadata.name,
        status.and_then(|status| Some(status.phase?.to_string())),
        status.map(|status| status.revision.to_string()),
        status.map(|status| status.progress.clone()),
        status.and_then(|status| status.current_step.clone()),
        reason,
        metadata.creation_timestamp.map(|created| picture::between(created.0, now)),
    ]
    .map(|cell| plain(cell.as_deref().unwrap_or(NONE)))
}

fn without_managed_fields(mut object: Value) -> Value {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("managedFields");
    }
    object
}
