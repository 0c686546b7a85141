//! Keeping who did what with the revision that it was for.

use jiff::Timestamp;

use crate::{
    planner::protocol::Observed,
    resource::{Override, RolloutChain, RolloutChainStatus, Signatures, SignedOverride, abridged, keys, plain},
};

/// The status must stay small, however often a step is skipped.
const MOST_A_REVISION: usize = 100;

pub(super) fn record(chain: &RolloutChain, observed: &Observed, status: &mut RolloutChainStatus, now: Timestamp) {
    // Without the webhook, anyone could have written them.
    let annotation = chain.annotation(keys::SIGNATURES).filter(|_| observed.installation.no_webhook.is_none());
    let mut signed = Signatures::read(annotation, chain.uid()).last;
    signed.retain(|action, signature| {
        action.annotation().is_none_or(|key| chain.annotation(key) == Some(&signature.value))
    });
    let unsigned = chain.annotation(keys::OPEN_WINDOW).filter(|_| !signed.contains_key(&Override::OpenedWindow));
    let all = signed.iter().map(|(action, signature)| (*action, signature.value.as_str(), Some(&signature.user)));
    for (action, value, user) in all.chain(unsigned.map(|value| (Override::OpenedWindow, value, None))) {
        let value = value.split('#').next().unwrap_or_default();
        let (subject, revision) =
            value.split_once('@').map_or((None, value), |(subject, number)| (Some(subject), number));
        let Some(entry) = status.history.iter_mut().find(|entry| revision.parse() == Ok(entry.revision)) else {
            continue;
        };
        let [subject, by] = [subject, user.map(String::as_str)].map(|text| text.map(|text| plain(&abridged(text))));
        let last = entry.overrides.iter().rfind(|known| known.action == action);
        let is_known = last.is_some_and(|last| last.subject == subject && (by.is_none() || last.by == by));
        if entry.overrides.len() < MOST_A_REVISION && !is_known {
            entry.overrides.push(SignedOverride { action, subject, by, at: now });
        }
    }
}
