//! One admission request: the reads that its decision needs, and the answer. Only an eviction writes anything.

use kube::{
    api::DynamicObject,
    core::admission::{
        AdmissionRequest, AdmissionResponse, AdmissionReview, ConvertAdmissionReviewError, Operation,
        SerializePatchError,
    },
};
use serde_json::{Value, json};
use thiserror::Error;

use super::{eviction, lookup};
use crate::{
    client::{self, Cluster},
    controller::{
        clock::Clock,
        informer::{ChainRef, LeaderCache},
    },
    planner::{Admitted, Registration, Review, sign},
    resource::{keys, plain},
};

pub(super) struct Answer {
    pub body: Vec<u8>,
    /// For the metric.
    pub result: &'static str,
}

#[derive(Debug, Error)]
pub(super) enum Error {
    #[error("it is no AdmissionReview of a workload: {0}")]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    NoRequest(#[from] ConvertAdmissionReviewError),
    #[error("it names no valid namespace")]
    Namespace,
    #[error(transparent)]
    Patch(#[from] SerializePatchError),
    #[error(transparent)]
    Cluster(#[from] client::Error),
}

pub(super) async fn answer(
    cluster: &Cluster,
    clock: &Clock,
    cache: &LeaderCache,
    path: &str,
    body: &[u8],
) -> Result<Answer, Error> {
    let request: AdmissionRequest<DynamicObject> = serde_json::from_slice::<AdmissionReview<_>>(body)?.try_into()?;
    // Anyone can send a request, and this goes into a URL.
    let is_name = |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    let cluster = cluster.within(Some(request.namespace.as_deref().filter(is_name).ok_or(Error::Namespace)?));
    let (mut response, written) = (AdmissionResponse::from(&request), json!(request.object));
    let old = request.old_object.as_ref().map(|old| json!(old));
    let admitted = if path.ends_with(Registration::SIGN_PATH) {
        sign(old.as_ref(), written.clone(), request.user_info.username.as_deref().unwrap_or_default())
    } else if request.kind.kind == "RolloutChain" {
        Admitted::exec_without_rights()
    } else if request.kind.kind == "Eviction" {
        eviction::decide(&cluster, clock, &request).await
    } else if path.ends_with(Registration::SCALE_DOWN_PATH) {
        match lookup::stateful_set(&cluster, &request.name).await? {
            Some(workload) => {
                Admitted::scale_down(&request.name, lookup::chain_of(&cluster, &workload).await?.as_ref())
            }
            None => Admitted::AsItIs,
        }
    } else {
        let review = Review::new(old, written.clone())?;
        decide(&cluster, cache, &request, review).await?
    };

    let patched = |response: AdmissionResponse, stored: &Value| response.with_patch(json_patch::diff(&written, stored));
    let (result, response) = match admitted {
        Admitted::AsItIs => ("allowed", response),
        Admitted::Changed(stored) => ("allowed", patched(response, &stored)?),
        Admitted::Held(stored, warning) => {
            response.warnings = Some(vec![plain(&warning)]);
            ("held", patched(response, &stored)?)
        }
        Admitted::Refused(why) => ("refused", forbidden(response, &why)),
        Admitted::NotYet(why) => {
            (response.result.code, response.result.reason) = (429, "TooManyRequests".into());
            ("postponed", response.deny(plain(&why)))
        }
        Admitted::Probe => ("probe", forbidden(response, "this is a probe")),
    };
    Ok(Answer { body: serde_json::to_vec(&response.into_review())?, result })
}

/// A forced apply answers 409 and 422 by deleting the object.
fn forbidden(mut response: AdmissionResponse, why: &str) -> AdmissionResponse {
    (response.result.code, response.result.reason) = (403, "Forbidden".into());
    response.deny(plain(why))
}

async fn decide(
    cluster: &Cluster,
    cache: &LeaderCache,
    request: &AdmissionRequest<DynamicObject>,
    review: Review,
) -> Result<Admitted, client::Error> {
    let manager = request.options.as_ref().and_then(|options| options.0.get("fieldManager")?.as_str());
    let chain = ChainRef::new(review.old.chain.as_deref().unwrap_or_default())
        .within(request.namespace.as_deref().unwrap_or_default());
    Ok(match (&request.operation, &request.sub_resource) {
        (Operation::Create, _) if review.is_probe() => Admitted::Probe,
        (Operation::Create, _) => review.creation(&lookup::referring_to(cluster, &request.name).await?),
        (_, None) if manager == Some(keys::FIELD_MANAGER) => review.own_update(),
        // Nobody would remove a new hold or a condition for a chain that has gone.
        _ if review.depends_on_chain(request.sub_resource.is_some())
            && lookup::has_gone(cluster, cache, &chain).await =>
        {
            Admitted::AsItIs
        }
        (_, Some(_)) => {
            let pods = if review.needs_pods() { cluster.pods_of(&review.old).await? } else { Vec::new() };
            review.status(&pods)
        }
        (_, None) => review.update(),
    })
}
