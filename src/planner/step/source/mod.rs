//! Who writes a step's template: the chain, or someone else. This is the one place that chooses a [`Source`].

mod additions;
mod annotations;
mod hold;
mod interface;
mod manifest;
mod reference;
mod renamed;
mod template;

pub(crate) use self::{
    additions::new_addition, interface::Source, manifest::recreate, renamed::by_content, template::scale_up,
};
use self::{reference::Reference, template::Template};
use crate::resource::StepSpec;

pub(crate) fn of(step: &StepSpec) -> &'static dyn Source {
    if step.workload_ref.is_some() { &Reference } else { &Template }
}
