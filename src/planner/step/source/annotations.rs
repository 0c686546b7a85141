//! The annotations that go with each write that begins a step's turn.

use crate::{
    planner::{
        objects::Annotations,
        step::{facts::Step, position::Order},
    },
    resource::Digest,
};

pub(super) fn for_write(step: &Step, template: Digest, gated: bool, order: Order) -> Annotations {
    Annotations {
        template,
        revision: step.cx.revision,
        generation: step.cx.chain.generation(),
        chain_uid: step.cx.chain.uid().into(),
        // It only has to differ from the last.
        writes: step.state.cache.writes.checked_add(1).unwrap_or(1),
        adopted: step.state.cache.adopted,
        gated,
        in_turn: order == Order::InTurn,
        own_partition: None,
    }
}
