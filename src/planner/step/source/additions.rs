//! What others add to a template step's pod template, as a reloader does. The webhook holds their write. Once any hand edit in
//! it is put back, whatever still differs gets a revision and a turn of its own.

use crate::{
    planner::{objects::Workload, protocol::Observed},
    resource::StepCache,
};

/// Whether someone has changed a field of the template that we last wrote.
pub(super) fn is_edited(observed: &Observed, cache: &StepCache, workload: &Workload) -> bool {
    let Some(written) = cache.written else { return false };
    let ours = match observed.verdict(&workload.id.name, written) {
        // Over the fields that we last wrote, our template is valid. So a dry run that finds it obstructed has found an edit.
        Some(Ok(None)) => return true,
        Some(Ok(fields)) => *fields,
        _ => cache.checked.filter(|checked| checked.template == written).and_then(|checked| checked.fields),
    };
    ours.is_some_and(|ours| workload.fields.digest != Some(ours))
}

/// The `updateRevision` of an addition that no revision of the chain has been opened for.
pub(crate) fn new_addition<'w>(observed: &Observed, cache: &StepCache, workload: &'w Workload) -> Option<&'w String> {
    let present = &workload.status.update_revision;
    let is_known = workload.is_observed() && !is_edited(observed, cache, workload);
    (is_known && holds_another_template(workload) && cache.addition.as_ref() != Some(present)).then_some(present)
}

/// Whether its pod template may be another than the one from before its hold.
pub(super) fn holds_another_template(workload: &Workload) -> bool {
    let hold = workload.hold.as_ref().filter(|_| !workload.has_reference_label);
    hold.is_some_and(|hold| {
        !workload.is_observed() || hold.update_revision.as_ref() != Some(&workload.status.update_revision)
    })
}
