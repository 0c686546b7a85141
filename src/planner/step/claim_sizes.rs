//! Where a template asks for other sizes of claim than its StatefulSet has.
//!
//! Our writes always name the sizes that the StatefulSet has, so only the volumes gate changes one, and nothing shrinks.

use crate::{
    planner::{objects::bytes, render::Target},
    resource::{Sizes, Volumes},
};

pub(crate) struct ClaimSizes<'s>(Vec<Difference<'s>>);

struct Difference<'s> {
    /// The claim template's.
    name: &'s String,
    has: &'s String,
    asked: String,
}

impl Difference<'_> {
    fn is_smaller(&self) -> bool {
        bytes(&self.asked) < bytes(self.has)
    }

    fn is_larger(&self) -> bool {
        bytes(&self.asked) > bytes(self.has)
    }
}

impl<'s> ClaimSizes<'s> {
    /// Unless it `may_grow`, a larger request is left for the server to refuse.
    pub(super) fn new(live: Option<&'s Volumes>, target: &Target, may_grow: bool) -> Self {
        let Some(live) = live.filter(|live| !live.sizes.is_empty()) else { return Self(Vec::new()) };
        let mut asked = target.sizes();
        let all =
            live.sizes.iter().filter_map(|(name, has)| Some(Difference { name, has, asked: asked.remove(name)? }));
        Self(all.filter(|size| size.is_smaller() || may_grow && size.is_larger()).collect())
    }

    /// The claim templates that are to grow, and to what.
    pub fn larger(&self) -> Sizes {
        self.0.iter().filter(|size| size.is_larger()).map(|size| (size.name.clone(), size.asked.clone())).collect()
    }

    /// The sizes that a write names in place of the target's. One that cannot be read is left for the server to refuse.
    pub(super) fn kept(&self) -> Sizes {
        self.0
            .iter()
            .filter(|size| bytes(&size.asked) > 0.0)
            .map(|size| (size.name.clone(), size.has.clone()))
            .collect()
    }

    /// What the status says of a size that the step does not get.
    pub fn remark(&self, is_written: bool) -> Option<String> {
        let size = self.0.iter().find(|size| size.is_smaller() || is_written)?;
        let why = if size.is_smaller() { "volumes never shrink" } else { "they grow with its next change" };
        Some(format!("its {} claims keep {} in place of {}, since {why}", size.name, size.has, size.asked))
    }
}
