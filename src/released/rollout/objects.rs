//! The objects that have grown, and the methods of unchanged types that take a chain.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    planner::{self as living, Child, Claim, Identity, JobState, Target, Trouble, Version},
    released::{
        api::{Gate, RolloutChain, Step},
        twin::{Twin, twins},
    },
    resource::Json,
};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "living::Pod")]
pub struct Pod {
    pub id: Identity,
    pub owner: Option<String>,
    pub ordinal: i32,
    pub revision: String,
    pub ready: bool,
    pub since: Option<Timestamp>,
    pub terminating: bool,
    pub trouble: Option<Trouble>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "living::Job")]
pub struct Job {
    pub id: Identity,
    pub revision: i64,
    pub step: String,
    pub created: Timestamp,
    pub deleting: bool,
    pub state: JobState,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    pub steps: Vec<Step>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restart_at: Option<String>,
}

twins!(Pod, [id, owner, ordinal, revision, ready, since, terminating, trouble], [], [image, grace, labels, ip]);
twins!(Job, [id, revision, step, created, deleting, state], [], [owner, pod]);
twins!(Snapshot, [restart_at], [steps], [references, release]);

impl From<living::Pod> for Pod {
    fn from(pod: living::Pod) -> Self {
        Self::freeze(pod)
    }
}

impl From<living::Job> for Job {
    fn from(job: living::Job) -> Self {
        Self::freeze(job)
    }
}

impl Job {
    /// 0.1.0 took every Job that it was shown for the chain's.
    pub(super) fn thaw_for(&self, chain_uid: &str) -> living::Job {
        living::Job { owner: Some(chain_uid.into()), ..self.clone().thaw() }
    }
}

#[derive(Clone, Debug)]
pub struct Hook {
    pub name: String,
    pub gate: Gate,
    pub spec: Json,
    pub revision: i64,
    pub step: String,
    living: living::Hook,
}

#[derive(Clone, Debug)]
pub struct Archive {
    pub name: String,
    pub snapshot: Snapshot,
    living: living::Archive,
}

impl Twin for Box<Hook> {
    type Living = Box<living::Hook>;

    fn thaw(self) -> Self::Living {
        let Hook { name, gate, spec, revision, step, mut living } = *self;
        (living.name, living.gate, living.spec, living.revision, living.step) =
            (name, gate.thaw(), spec, revision, step);
        Box::new(living)
    }

    fn freeze(living: Self::Living) -> Self {
        let living::Hook { name, gate, spec, revision, step, .. } = (*living).clone();
        Box::new(Hook { name, gate: Gate::freeze(gate), spec, revision, step, living: *living })
    }
}

impl Twin for Box<Archive> {
    type Living = Box<living::Archive>;

    fn thaw(self) -> Self::Living {
        let Archive { name, snapshot, mut living } = *self;
        (living.name, living.snapshot) = (name, snapshot.thaw());
        Box::new(living)
    }

    fn freeze(living: Self::Living) -> Self {
        Box::new(Archive {
            name: living.name.clone(),
            snapshot: Snapshot::freeze(living.snapshot.clone()),
            living: *living,
        })
    }
}

impl Hook {
    pub fn object(&self) -> Value {
        Box::new(self.clone()).thaw().object()
    }
}

impl Archive {
    pub fn object(&self) -> Value {
        Box::new(self.clone()).thaw().object()
    }
}

impl Child {
    pub fn claim(&self, chain: &RolloutChain) -> Claim {
        self.claim_for(&chain.clone().thaw())
    }
}

impl Target {
    pub fn new(chain: &str, step: &Step, restart_at: Option<&str>) -> Self {
        Self::of_step(chain, &step.clone().thaw(), restart_at)
    }

    pub fn all(chain: &RolloutChain) -> Vec<Self> {
        Self::of_chain(&chain.clone().thaw())
    }
}

impl Version {
    pub fn of(chain: &RolloutChain) -> Self {
        Self(chain.metadata.resource_version.clone().unwrap_or_default())
    }
}
