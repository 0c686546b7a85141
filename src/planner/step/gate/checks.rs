//! Prometheus queries. They are open once each returns something.

use super::verdict::Verdict;
use crate::{
    planner::{
        protocol::{Asking, CheckResult, Wait},
        step::facts::Step,
    },
    resource::{Check, StallReason},
};

/// `${POD}` in a query stands for the pod with this `ordinal`.
pub(super) fn judge(step: &Step, checks: &[Check], ordinal: Option<i32>) -> Asking<Verdict> {
    // A pod's name has only letters, digits and dashes, so it cannot end a string in the query.
    let pod = ordinal.map(|ordinal| format!("{}-{ordinal}", step.target.name));
    let for_pod = |query: &String| pod.as_ref().map_or_else(|| query.clone(), |pod| query.replace("${POD}", pod));
    let queries: Vec<_> = checks.iter().map(|check| for_pod(&check.query)).collect();
    let results = step.cx.observed.checks(queries.iter())?;
    let mut verdict = Verdict::Open;
    for ((check, query), result) in checks.iter().zip(&queries).zip(results) {
        let failed = |how: String| Ok(Verdict::Failed(StallReason::CheckFailed, format!("check {} {how}", check.name)));
        match result {
            CheckResult::Holds => {}
            CheckResult::Empty => return failed(format!("does not hold: {query} returned nothing")),
            CheckResult::Invalid(why) => return failed(format!("is not a valid query ({why})")),
            CheckResult::Unavailable(why) => {
                verdict = Verdict::Closed(Wait::Prometheus { check: check.name.clone(), why: why.clone() }, None);
            }
        }
    }
    Ok(verdict)
}
