//! A StatefulSet's spec, as far as the model tells one from another.

use std::{cell::RefCell, collections::BTreeMap};

use rolloutchain::internals::{Digest, Json, StepSpec, WorkloadKind};
use serde::Deserialize;
use serde_json::{Value, json};

/// `crash` is in a crash loop, `unready` runs and never turns ready, and the API server refuses `invalid`.
pub type Image = &'static str;

/// The image is the whole pod template, so it also names the StatefulSet's revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Template {
    pub image: Image,
    pub replicas: i32,
    pub first_ordinal: i32,
    /// None is OnDelete.
    pub partition: Option<i32>,
    pub parallel: bool,
    pub has_claims: bool,
}

const IMAGES: [Image; 7] = ["v1", "v2", "v3", "v4", "crash", "unready", "invalid"];
const SIZES: [&str; 3] = ["1Gi", "2Gi", "3Gi"];

thread_local! {
    static KNOWN: RefCell<(BTreeMap<Template, Json>, BTreeMap<Digest, Template>)> = RefCell::default();
}

pub fn pod_template(image: &str) -> Json {
    serde_json::from_value(json!({"spec": {"containers": [{"name": "main", "image": image}]}})).unwrap()
}

pub fn works(image: &str) -> bool {
    image.starts_with('v')
}

impl Template {
    pub const FIRST: Self =
        Self { image: "v1", replicas: 2, first_ordinal: 0, partition: Some(0), parallel: false, has_claims: false };

    /// The template that this spec was made from.
    pub fn of(spec: &Json) -> Self {
        KNOWN.with_borrow(|(_, templates)| templates.get(&spec.digest()).copied()).unwrap_or_else(|| {
            // The operator has put another pod template into a spec of ours.
            let spec = spec.parse::<Value>().unwrap();
            let number = |pointer| spec.pointer(pointer).map(|number| i32::deserialize(number).unwrap());
            Self {
                image: IMAGES.into_iter().find(|image| spec["template"] == json!(pod_template(image))).unwrap(),
                replicas: number("/replicas").unwrap(),
                first_ordinal: number("/ordinals/start").unwrap(),
                partition: number("/updateStrategy/rollingUpdate/partition"),
                parallel: spec["podManagementPolicy"] == "Parallel",
                has_claims: spec["volumeClaimTemplates"] != json!([]),
            }
        })
    }

    pub fn of_step(step: &StepSpec) -> Self {
        Self::of(&step.template.as_ref().unwrap().spec)
    }

    pub fn give_to(self, step: &mut StepSpec) {
        let template = step.template.get_or_insert_default();
        template.spec = self.spec();
        // No template can be a Deployment's, so this is only how the model spells one out.
        let deployment = step.workload_ref.as_ref().filter(|named| named.kind == Some(WorkloadKind::Deployment));
        template.metadata.name = deployment.map(|named| named.key()).or(template.metadata.name.take());
    }

    pub fn spec(self) -> Json {
        KNOWN.with_borrow_mut(|(specs, templates)| {
            let spec = specs.entry(self).or_insert_with(|| {
                // The operator writes a template with whichever size its StatefulSet has.
                let with_size = |size| serde_json::from_value::<Json>(self.value_with(size)).unwrap();
                templates.extend(SIZES.map(|size| (with_size(size).digest(), self)));
                with_size(self.size())
            });
            spec.clone()
        })
    }

    /// What its claim template requests, if it has one.
    pub fn size(self) -> &'static str {
        match self.image {
            "v3" | "crash" => SIZES[1],
            "v4" => SIZES[2],
            _ => SIZES[0],
        }
    }

    pub fn value(self) -> Value {
        self.value_with(self.size())
    }

    pub fn value_with(self, size: &str) -> Value {
        let strategy = match self.partition {
            Some(partition) => json!({"type": "RollingUpdate", "rollingUpdate": {"partition": partition}}),
            None => json!({"type": "OnDelete"}),
        };
        json!({
            "replicas": self.replicas,
            "volumeClaimTemplates": if self.has_claims { testbed::chains::claims(size) } else { json!([]) },
            "ordinals": {"start": self.first_ordinal},
            "updateStrategy": strategy,
            "podManagementPolicy": if self.parallel { "Parallel" } else { "OrderedReady" },
            "template": pod_template(self.image),
        })
    }

    pub fn ordinals(self) -> std::ops::Range<i32> {
        self.first_ordinal..self.first_ordinal + self.replicas
    }

    /// Whether an update reaches this ordinal.
    pub fn updates(self, ordinal: i32) -> bool {
        ordinal >= self.first_ordinal.saturating_add(self.partition.unwrap_or(0))
    }
}

/// One change to a template.
#[derive(Clone, Copy, Debug)]
pub enum Change {
    Image(Image),
    Replicas(i32),
    FirstOrdinal(i32),
    Partition(Option<i32>),
}

impl Change {
    pub fn applied_to(self, template: Template) -> Template {
        match self {
            Self::Image(image) => Template { image, ..template },
            Self::Replicas(replicas) => Template { replicas, ..template },
            Self::FirstOrdinal(first_ordinal) => Template { first_ordinal, ..template },
            Self::Partition(partition) => Template { partition, ..template },
        }
    }
}
