//! What each step is to carry.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::{StatefulSetOrdinals, StatefulSetUpdateStrategy};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::planner::objects::{
    UpdateStrategy, foreign,
    volume_claim::{resize, sizes_of},
};
use crate::resource::{Digest, Json, RolloutChain, Sizes, StepSpec, Template, TemplateMetadata};

/// One StatefulSet as it should be.
#[derive(Clone, Debug)]
pub struct Target {
    pub name: String,
    /// Its template, without the metadata that belongs to other tools.
    pub template: Template,
    pub restart_at: Option<String>,
    /// The size that the template asks for, if it does.
    pub replicas: Option<i32>,
    /// A digest of all that.
    pub digest: Digest,
}

impl Target {
    /// The target of one step of the named chain.
    pub(crate) fn of_step(chain: &str, step: &StepSpec, restart_at: Option<&str>) -> Self {
        #[derive(Deserialize)]
        struct Size {
            replicas: Option<i32>,
        }
        let Some(template) = &step.template else { return Self::referenced(step.workload(chain), "") };
        let (mut labels, mut annotations) = (own(&template.metadata.labels), own(&template.metadata.annotations));
        let pairs = |map: &BTreeMap<String, String>| Digest::of(map.iter().flat_map(|(key, value)| [key, value]));
        let spec = template.spec.clone();
        let parts = [spec.digest(), pairs(&labels), pairs(&annotations), Digest::of(restart_at)];
        for map in [&mut labels, &mut annotations] {
            map.retain(|key, _| !foreign::is_digested_ownership(key));
        }
        Self {
            name: step.workload(chain),
            replicas: spec.parse::<Size>().ok().and_then(|size| size.replicas),
            template: Template { metadata: TemplateMetadata { name: None, labels, annotations }, spec },
            restart_at: restart_at.map(str::to_owned),
            digest: Digest::of(parts.map(Digest::bytes)),
        }
    }

    /// The target of a referenced StatefulSet: the pod template that has this `updateRevision`.
    pub(crate) fn referenced(name: String, revision: &str) -> Self {
        Self {
            name,
            template: Template::default(),
            restart_at: None,
            replicas: None,
            digest: Self::digest_of_revision(revision),
        }
    }

    pub(crate) fn digest_of_revision(revision: &str) -> Digest {
        Digest::of(["workloadRef", revision])
    }

    /// The same StatefulSet, with the pod template of a revision that it had as a reference.
    pub(crate) fn with_pod_template(mut self, revision: &str, pod_template: &Json) -> Self {
        self.template.spec = self.template.spec.edited(|spec| _ = spec.insert("template".into(), json!(pod_template)));
        Self { restart_at: None, digest: Self::digest_of_revision(revision), ..self }
    }

    /// The targets of a chain's spec, in order. A reference has the template that its status last saw.
    pub(crate) fn of_chain(chain: &RolloutChain) -> Vec<Self> {
        let target = |step: &StepSpec| match step.workload_ref.as_deref() {
            Some(reference) => Self::referenced(reference.key(), chain.referenced_revision(&reference.key())),
            None => Self::of_step(chain.name(), step, chain.spec.restart_at.as_deref()),
        };
        chain.spec.steps.iter().map(target).collect()
    }

    pub(crate) fn partition(&self) -> i32 {
        self.update_strategy().and_then(|strategy| strategy.rolling_update?.partition).unwrap_or(0)
    }

    pub(crate) fn first_ordinal(&self) -> i32 {
        #[derive(Deserialize)]
        struct Spec {
            ordinals: StatefulSetOrdinals,
        }
        self.template.spec.parse::<Spec>().ok().and_then(|spec| spec.ordinals.start).unwrap_or(0)
    }

    /// The type of its `updateStrategy`, if it names one.
    pub(crate) fn strategy(&self) -> Option<UpdateStrategy> {
        Some(UpdateStrategy::of(&self.update_strategy()?.type_?, None))
    }

    pub(crate) fn is_on_delete(&self) -> bool {
        self.strategy() == Some(UpdateStrategy::OnDelete)
    }

    fn update_strategy(&self) -> Option<StatefulSetUpdateStrategy> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Spec {
            update_strategy: Option<StatefulSetUpdateStrategy>,
        }
        self.template.spec.parse::<Spec>().ok()?.update_strategy
    }

    /// What its claim templates request.
    pub(crate) fn sizes(&self) -> Sizes {
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase", default)]
        struct Claims {
            volume_claim_templates: Value,
        }
        sizes_of(&self.template.spec.parse::<Claims>().unwrap_or_default().volume_claim_templates)
    }

    /// The same target, whose claim templates request these sizes.
    pub(crate) fn with_sizes(mut self, sizes: &Sizes) -> Self {
        let edit = |spec: &mut Map<String, Value>| {
            spec.get_mut("volumeClaimTemplates").into_iter().for_each(|templates| resize(templates, sizes));
        };
        self.template.spec = self.template.spec.edited(edit);
        self
    }

    /// The same target, with another's values for what only a new StatefulSet can change.
    pub(crate) fn with_immutable_fields_of(mut self, other: &Self) -> Self {
        let mut theirs: Map<String, Value> = other.template.spec.parse().unwrap_or_default();
        self.template.spec = self.template.spec.edited(|spec| {
            for field in
                ["selector", "serviceName", "podManagementPolicy", "volumeClaimTemplates", "revisionHistoryLimit"]
            {
                spec.remove(field);
                spec.extend(theirs.remove_entry(field));
            }
        });
        self
    }

    /// A digest of a set of targets, whatever their order: reordering alone is no new revision.
    pub fn digest_of_set(targets: &[Self]) -> Digest {
        let mut pairs: Vec<_> = targets.iter().map(|target| (target.name.as_bytes(), target.digest.bytes())).collect();
        pairs.sort_unstable();
        Digest::of(pairs.iter().flat_map(|(name, digest)| [*name, digest.as_slice()]))
    }
}

fn own(metadata: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    metadata
        .iter()
        .filter(|(key, _)| !foreign::marks_ownership(key))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}
