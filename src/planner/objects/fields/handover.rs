//! Moving field ownership ahead of an apply, which by itself would keep or drop the wrong fields.

use serde_json::{Value, json};

use super::{
    managed::{ManagedFields, OUR_RESTART, POD_ANNOTATIONS, REPLICAS, SPEC, has_author, managed_fields},
    path::follow,
    set::{disown, remove_everywhere, subtract, unite},
};
use crate::{planner::objects::foreign::Guard, resource::keys};

const KUBECTL_RESTART: &str = "f:kubectl.kubernetes.io/restartedAt";
/// Their default follows the image's tag at the time. Defaulted anew, they could differ, and that would restart the pods.
const PULL_POLICIES: [&str; 2] = ["f:imagePullPolicy", "f:pullPolicy"];

/// What has to change hands before a template can be applied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "any combination occurs")]
pub struct Handover {
    /// Take the former author's fields, or those that the template drops would stay.
    pub absorb: bool,
    /// Let go of `replicas`, or dropping it would scale to 1.
    pub disown_replicas: bool,
    /// Let go of the restart annotation, or dropping it would restart the pods.
    pub disown_restart: bool,
    /// Clear the defaulted `rollingUpdate`, beside which OnDelete is refused.
    pub to_on_delete: bool,
    /// Remove the label of a `workloadRef`, which nobody owns.
    pub from_reference: bool,
}

impl Handover {
    pub fn is_needed(self) -> bool {
        self != Self::default()
    }

    /// Whether an apply that comes before the handover would be judged wrongly.
    pub fn misleads_dry_run(self) -> bool {
        self.absorb || self.to_on_delete
    }

    /// An apply of the whole live spec, if that has no author, as after a release. Its dry run lists the fields, which
    /// takes the server's schema.
    pub fn listing_apply(self, live: &Value) -> Option<Value> {
        (self.absorb && !has_author(&managed_fields(live))).then(|| {
            let metadata = json!({"name": live.pointer("/metadata/name")});
            json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata, "spec": live.get("spec")})
        })
    }

    /// The merge patch that does it. It changes no pod.
    pub fn patch(self, live: &Value, listed: Option<&Value>) -> Value {
        let mut ours = json!({});
        let mut entries = managed_fields(live);
        entries.extend(listed.and_then(|listed| unowned(listed, &entries)));
        for entry in entries.extract_if(.., |entry| entry.is_our_apply() || self.absorb && entry.is_former_author()) {
            let mut fields = entry.fields_v1.clone();
            if !entry.is_our_apply() {
                // After a restore one manager owns everything, even what was never the template's.
                disown(&mut fields, SPEC, REPLICAS);
                disown(&mut fields, POD_ANNOTATIONS, KUBECTL_RESTART);
                disown(&mut fields, POD_ANNOTATIONS, OUR_RESTART);
                disown(&mut fields, &["f:metadata"], "f:finalizers");
                disown(&mut fields, &["f:metadata"], "f:ownerReferences");
                for Guard { key, .. } in Guard::ALL {
                    disown(&mut fields, &["f:metadata", "f:annotations"], &format!("f:{key}"));
                }
            }
            // Only an apply tells what its manifest said from what the server defaulted.
            if entry.operation != "Apply" {
                let on_host_network = live.pointer("/spec/template/spec/hostNetwork") == Some(&Value::Bool(true));
                remove_everywhere(&mut fields, &|name| {
                    PULL_POLICIES.contains(&name) || on_host_network && name == "f:hostPort"
                });
            }
            unite(&mut ours, fields);
        }
        if self.absorb {
            entries.retain_mut(|entry| !entry.yield_to(&ours) || entry.fields_v1 != json!({}));
        }
        if self.disown_replicas {
            disown(&mut ours, SPEC, REPLICAS);
        }
        if self.disown_restart {
            disown(&mut ours, POD_ANNOTATIONS, OUR_RESTART);
        }
        entries.push(ManagedFields::our_apply(ours));
        let spec = if self.to_on_delete {
            json!({"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}})
        } else {
            json!({})
        };
        let version = live.pointer("/metadata/resourceVersion");
        json!({
            "metadata": {"resourceVersion": version, "managedFields": entries, "labels": {keys::REFERENCED: null}},
            "spec": spec,
        })
    }
}

/// Gives the outcome of a dry run the pull policies that the real write, after its handover, leaves as they are.
pub fn keep_pull_policies(outcome: &mut Value, live: &Value, wanted: &Value) {
    let entries = managed_fields(live);
    for list in ["containers", "initContainers"] {
        let containers = outcome.pointer_mut(&format!("/spec/template/spec/{list}")).and_then(Value::as_array_mut);
        for container in containers.into_iter().flatten().filter_map(Value::as_object_mut) {
            let (list, item) = (format!("f:{list}"), format!("k:{}", json!({"name": container.get("name")})));
            let path = ["f:spec", "f:template", "f:spec", &list, &item, "f:imagePullPolicy"];
            let [kept, asked] =
                [live, wanted].map(|object| path.iter().try_fold(object, |value, name| follow(value, name)));
            let mut applies = entries.iter().filter(|entry| entry.operation == "Apply");
            let was_asked =
                applies.any(|entry| path.iter().try_fold(&entry.fields_v1, |fields, name| fields.get(name)).is_some());
            container.extend(
                kept.filter(|_| asked.is_none() && !was_asked).map(|kept| ("imagePullPolicy".into(), kept.clone())),
            );
        }
    }
}

/// The fields that nobody owns, as an entry of their author. `listed` is the reply to [`Handover::listing_apply`].
fn unowned(listed: &Value, entries: &[ManagedFields]) -> Option<ManagedFields> {
    let mut all = managed_fields(listed).into_iter().find(ManagedFields::is_our_apply)?.fields_v1;
    for entry in entries {
        subtract(&mut all, &entry.fields_v1);
    }
    Some(ManagedFields::unowned(all))
}
