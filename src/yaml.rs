//! Manifests, read as kubectl reads them: as YAML 1.1, where `0644` is 420 and `yes` is true.

use std::{fs::File, io::Read, path::Path};

use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::options::DuplicateKeyPolicy;
use thiserror::Error;

use crate::resource::is_invisible;

/// Some hundred times a large chart.
const LARGEST_INPUT: u64 = 32 << 20;
const MOST_VALUES: usize = 1_000_000;

#[derive(Debug, Error)]
pub(crate) enum Error {
    #[error("cannot read {file}: {why}")]
    Unreadable { file: String, why: String },
    #[error("cannot write YAML: {0}")]
    Unwritable(#[from] serde_saphyr::ser::Error),
}

/// The objects in a file, or on standard input for `-`, with lists flattened.
pub(crate) fn load(path: &Path) -> Result<Vec<Value>, Error> {
    let is_stdin = path == Path::new("-");
    let file = if is_stdin { "standard input".into() } else { path.display().to_string() };
    let source: std::io::Result<Box<dyn Read>> =
        if is_stdin { Ok(Box::new(std::io::stdin())) } else { File::open(path).map(|file| Box::new(file) as _) };
    let mut bytes = Vec::new();
    let objects = match source.and_then(|source| source.take(LARGEST_INPUT + 1).read_to_end(&mut bytes)) {
        Ok(size) if size as u64 > LARGEST_INPUT => Err("it is over the limit of 32 MiB; split it".into()),
        Ok(_) => objects(&bytes),
        Err(error) => Err(error.to_string()),
    };
    objects.map_err(|why| Error::Unreadable { file, why })
}

fn objects(bytes: &[u8]) -> Result<Vec<Value>, String> {
    // A byte-order mark wins, as in the UTF-16 that PowerShell's `>` writes.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let line = text.split('\u{fffd}').next().unwrap_or_default().split('\n').count();
        return Err(format!("line {line} is not valid UTF-8; save it as UTF-8"));
    }
    let mut objects = Vec::new();
    for (index, mut document) in documents(&text)?.into_iter().filter(|document| !document.is_null()).enumerate() {
        make_whole_floats_integers(&mut document);
        flatten(document, &mut objects).map_err(|problem| format!("document {}: {problem}", index + 1))?;
    }
    Ok(objects)
}

fn documents(text: &str) -> Result<Vec<Value>, String> {
    // kubectl and jq print several JSON objects in a row, which is no YAML. serde_json has no budget of its own.
    if text.matches(['{', '[', ',']).count() <= MOST_VALUES
        && let Ok(documents) = serde_json::Deserializer::from_str(text).into_iter().collect()
    {
        return Ok(documents);
    }
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        emit_comments: false,
        // A snippet could show a Secret.
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_nodes: MOST_VALUES,
            max_events: 2 * MOST_VALUES,
            max_documents: MOST_VALUES,
            enforce_alias_anchor_ratio: false,
        },
    };
    // kubectl ends every line, the last too, which a block scalar there keeps.
    let ending = if text.ends_with(['\n', '\r']) { "" } else { "\n" };
    // Files that were joined keep their byte-order marks.
    let text = text.replace("\n\u{feff}", "\n") + ending;
    serde_saphyr::from_multiple_with_options(&text, options).map_err(|error| error.to_string())
}

/// kubectl sends `replicas: 3.0` as 3.
fn make_whole_floats_integers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(make_whole_floats_integers),
        Value::Object(fields) => fields.values_mut().for_each(make_whole_floats_integers),
        Value::Number(number) => *number = number.to_string().trim_end_matches(".0").parse().unwrap_or(number.clone()),
        _ => {}
    }
}

fn flatten(document: Value, objects: &mut Vec<Value>) -> Result<(), &'static str> {
    let Some(kind) = text(&document, "/kind") else {
        let is_empty = document.as_object().is_some_and(serde_json::Map::is_empty);
        return if is_empty { Ok(()) } else { Err("this has no kind; was something else printed into the manifests?") };
    };
    let Some(item_kind) = kind.strip_suffix("List").filter(|kind| kind.is_empty() || document.get("items").is_some())
    else {
        objects.push(document);
        return Ok(());
    };
    let items = Option::<Vec<Value>>::deserialize(document.get("items").unwrap_or(&Value::Null));
    for mut item in items.map_err(|_| "the items of a list must be a sequence")?.unwrap_or_default() {
        // The API server leaves these out of the items of a typed list.
        if let (Some(item), Some(version)) =
            (item.as_object_mut().filter(|_| !item_kind.is_empty()), document.get("apiVersion"))
        {
            item.entry("kind").or_insert_with(|| item_kind.into());
            item.entry("apiVersion").or_insert_with(|| version.clone());
        }
        flatten(item, objects)?;
    }
    Ok(())
}

/// Text that means the same in YAML 1.1 and 1.2. `serde_yaml` would leave the string `yes` unquoted.
pub(crate) fn write(objects: impl IntoIterator<Item = Value>) -> Result<String, Error> {
    objects.into_iter().map(|object| Ok(format!("---\n{}", document(&object)?))).collect()
}

fn document(object: &Value) -> Result<String, Error> {
    let json = format!("{object:#}\n");
    let needs_escape = |c| is_invisible(c) || matches!(c, '\u{7f}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}');
    // These must not reach a terminal, and only within quotes can they be escaped.
    if json.contains(needs_escape) {
        let escaped = |c| if needs_escape(c) { format!("\\U{:08x}", u32::from(c)) } else { c.into() };
        return Ok(json.chars().map(escaped).collect());
    }
    let options = serde_saphyr::ser_options! {
        min_fold_chars: usize::MAX,
        folded_wrap_chars: usize::MAX,
        // kubectl cannot read a block that begins with a tab.
        prefer_block_scalars: !json.contains("\"\\t") && !json.contains("\"\\n"),
    };
    Ok(serde_saphyr::to_string_with_options(object, options)?)
}

/// YAML for people to read, not for a program to apply.
pub(crate) fn for_reading(value: &Value) -> String {
    serde_yaml::to_string(value).unwrap_or_default()
}

/// The string at a JSON pointer.
pub(crate) fn text<'a>(object: &'a Value, pointer: &str) -> Option<&'a str> {
    object.pointer(pointer)?.as_str()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    fn any_value() -> impl Strategy<Value = Value> {
        let text = || {
            prop_oneof![
                "[ \t\n\r:#'\"a-z0-9._+<~\u{85}\u{2028}\u{feff}é😀-]{0,12}",
                "y|No|on|null|0o7|0644|1e3|1_0|<<|---|2001-01-01",
                any::<String>()
            ]
        };
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            Just(json!(0.5)),
            Just(json!(1e-7)),
            text().prop_map(Value::from)
        ];
        leaf.prop_recursive(3, 24, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter)
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn what_is_written_is_read_back(value in any_value()) {
            let object = json!({"kind": "Any", "value": value});
            let written = write([object.clone(), object.clone()]).unwrap();
            prop_assert_eq!(objects(written.as_bytes()).unwrap(), [object.clone(), object], "{}", written);
        }

        #[test]
        fn no_text_causes_a_panic(text in "([-?:,\\[\\]{}#&*!|>'\"%@`a0\\\\ \t\n\r\u{85}é]|---|<<|!!|\\.\\.\\.){0,24}") {
            prop_assert!(objects(text.as_bytes()).err().is_none_or(|why| why.contains("line") || why.contains("document")));
        }
    }
}
