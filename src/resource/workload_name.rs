//! How a workload is told from the others of its chain.
//!
//! A StatefulSet goes by its name, as it does in all that is stored. A Deployment goes by `deployment/<name>`, as in kubectl.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

const DEPLOYMENT: &str = "deployment/";

/// What a step's pods belong to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
pub enum WorkloadKind {
    /// It is held by its partition.
    #[default]
    StatefulSet,
    /// It is held by pausing it.
    Deployment,
}

/// It prints as a message names it.
#[derive(Clone, Copy, Debug)]
pub struct WorkloadName<'a> {
    pub kind: WorkloadKind,
    pub name: &'a str,
}

impl<'a> WorkloadName<'a> {
    pub fn of(key: &'a str) -> Self {
        match key.strip_prefix(DEPLOYMENT) {
            Some(name) => Self { kind: WorkloadKind::Deployment, name },
            None => Self { kind: WorkloadKind::StatefulSet, name: key },
        }
    }

    /// What it goes by.
    pub fn key(self) -> String {
        match self.kind {
            WorkloadKind::StatefulSet => self.name.into(),
            WorkloadKind::Deployment => [DEPLOYMENT, self.name].concat(),
        }
    }
}

impl fmt::Display for WorkloadName<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} {}", self.kind, self.name)
    }
}
