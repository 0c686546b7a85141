//! The CEL by which the API server decides whether to call us.

use serde_json::json;

use crate::resource::keys;

pub(super) const CHANGES_TEMPLATE: &str = "object.spec.template != oldObject.spec.template";

/// CEL about an update. Each may let more through to us than `write` and `status` act on, and never less.
pub(super) struct Conditions {
    pub is_ours: String,
    /// It is someone else's write to a chain's StatefulSet, which is neither going nor exempt.
    pub is_guarded: String,
    pub restarts_pods: String,
    pub lifts_hold: String,
    /// For a Deployment: it would lift a hold, or let pods go that its owner had kept.
    pub resumes: String,
    pub drops_label: String,
    /// As it is, this status would tell a waiter that the rollout is over, or give a held pod the new template.
    pub misleads: String,
    pub drops_condition: String,
}

impl Conditions {
    pub fn new() -> Self {
        let partition = |object| format!("{object}.spec.updateStrategy.?rollingUpdate.?partition.orValue(0)");
        let is_on_delete = |object| format!("{object}.spec.updateStrategy.type == 'OnDelete'");
        let is_reconciling = |object| {
            format!(
                "{object}.status.?conditions.orValue([]).exists(c, c.?reason.orValue('') == '{}')",
                keys::WAITING_FOR_CHAIN
            )
        };
        let (was_reconciling, old_partition) = (is_reconciling("oldObject"), partition("oldObject"));
        let (old_hold, own_partition) =
            (annotation("oldObject", keys::HOLD), annotation("oldObject", keys::OWN_PARTITION));
        let (old_chain, referenced) = (label("oldObject", keys::CHAIN), label("oldObject", keys::REFERENCED));

        let has_hold = format!("({old_hold} != '' || {referenced} == '{}')", keys::ALWAYS_HELD);
        let is_held =
            format!("{old_partition} > 0 && ({has_hold} || !({own_partition} in ['', string({old_partition})]))");
        let keeps_current_revision = format!("({is_held} || {} == 'true')", annotation("oldObject", keys::BEFORE_STOP));
        let reaches_more = format!(
            "!({}) && ({} || {} < {old_partition})",
            is_on_delete("object"),
            is_on_delete("oldObject"),
            partition("object")
        );
        let may_have_outdated_pods = "(oldObject.status.?observedGeneration.orValue(0) < oldObject.metadata.generation || \
             oldObject.status.?updatedReplicas.orValue(0) < oldObject.status.?replicas.orValue(0) || \
             oldObject.status.?updatedReplicas.orValue(0) < oldObject.spec.replicas)";
        let drops_label = format!("{} != {old_chain}", label("object", keys::CHAIN));
        let changes_hold = format!("{} != {old_hold}", annotation("object", keys::HOLD));
        // `kubectl rollout undo` gives a Deployment the annotations that it once had, with `bypass` or without.
        let is_bypassed_update = format!(
            "(request.kind.kind == 'Deployment' && {CHANGES_TEMPLATE} ? {} == 'true' : {})",
            annotation("oldObject", keys::BYPASS),
            is_bypassed(),
        );
        let moves = |field| format!("object.status.?{field} != oldObject.status.?{field}");
        Self {
            is_ours: is_ours(),
            is_guarded: format!(
                "!{} && !{} && {old_chain} != '' && !has(oldObject.metadata.deletionTimestamp)",
                is_ours(),
                is_bypassed_update,
            ),
            restarts_pods: format!("{CHANGES_TEMPLATE} || {reaches_more} && {may_have_outdated_pods}"),
            lifts_hold: format!(
                "{has_hold} && (object.spec.updateStrategy != oldObject.spec.updateStrategy || {changes_hold} || {drops_label})"
            ),
            resumes: format!(
                "oldObject.spec.?paused.orValue(false) && !object.spec.?paused.orValue(false) && \
                 ({has_hold} || {may_have_outdated_pods}) || {has_hold} && ({changes_hold} || {drops_label})"
            ),
            misleads: format!(
                "({referenced} != '' && ({has_hold} || {was_reconciling}) && {} || {keeps_current_revision} && {})",
                moves("observedGeneration"),
                moves("currentRevision")
            ),
            drops_condition: format!("{was_reconciling} && !{}", is_reconciling("object")),
            drops_label,
        }
    }
}

/// By its field manager, since the operator may share a user with its admin. To borrow that gains no more than `bypass` does.
pub(super) fn is_ours() -> String {
    let managers = json!([keys::FIELD_MANAGER, keys::RECREATE_MANAGER, keys::REGROW_MANAGER]);
    format!("(request.options.?fieldManager.orValue('') in {managers})")
}

pub(super) fn is_bypassed() -> String {
    format!("({} == 'true')", annotation("object", keys::BYPASS))
}

pub(super) fn label(object: &str, key: &str) -> String {
    format!("{object}.metadata.?labels[?'{key}'].orValue('')")
}

pub(super) fn annotation(object: &str, key: &str) -> String {
    format!("{object}.metadata.?annotations[?'{key}'].orValue('')")
}

/// Whether a chain's `step` is its `old` one, with these fields as they were.
pub(super) fn is_unchanged(fields: &[&str]) -> String {
    let all = ["name", "workloadRef", "template.?metadata.?name"].iter().chain(fields);
    all.map(|field| format!("step.?{field} == old.?{field}")).collect::<Vec<_>>().join(" && ")
}
