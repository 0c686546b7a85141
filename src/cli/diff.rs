//! Showing how a StatefulSet or a template changes.

use console::style;
use similar::{ChangeTag, TextDiff};

use crate::resource::plain;

pub(super) fn diff(old: &str, new: &str) -> Vec<String> {
    let diff = TextDiff::from_lines(old, new);
    let mut lines = Vec::new();
    for hunk in diff.grouped_ops(2) {
        lines.extend((!lines.is_empty()).then(|| format!("    {}", style("…").dim())));
        lines.extend(hunk.iter().flat_map(|operation| diff.iter_changes(operation)).map(|change| {
            let line = style(plain(&format!("{} {}", change.tag(), change.value().trim_end())));
            let line = match change.tag() {
                ChangeTag::Delete => line.red(),
                ChangeTag::Insert => line.green(),
                ChangeTag::Equal => line.dim(),
            };
            format!("    {line}")
        }));
    }
    lines
}
