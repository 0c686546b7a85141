//! A set of pods, stored as runs so that it does not grow with the step.

use serde::{Deserialize, Serialize};

/// The first and the last ordinal of each run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ordinals(Vec<(i32, i32)>);

impl Ordinals {
    pub(crate) fn contains(&self, ordinal: i32) -> bool {
        self.0.iter().any(|(first, last)| (first..=last).contains(&&ordinal))
    }
}

impl FromIterator<i32> for Ordinals {
    fn from_iter<I: IntoIterator<Item = i32>>(rising: I) -> Self {
        let mut runs: Vec<(i32, i32)> = Vec::new();
        for ordinal in rising {
            match runs.last_mut() {
                Some((_, last)) if last.checked_add(1) == Some(ordinal) => *last = ordinal,
                _ => runs.push((ordinal, ordinal)),
            }
        }
        Self(runs)
    }
}
