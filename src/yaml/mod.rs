//! Manifests, read as kubectl reads them and written so that every reader agrees.
//!
//! kubectl speaks YAML 1.1, where `0644` is 420 and `yes` is true. `serde_yaml` speaks 1.2 and does not tell whether a
//! scalar was quoted, so reading and writing work on libyaml's events, and `serde_yaml` only prints for people.
//! `serde-saphyr` comes closer, but differs from kubectl on keys such as `on`, on a merge after a key, and on `tRUE`.

mod read;
mod scalar;
mod write;

use std::{fs::File, io::Read, path::Path};

use serde_json::Value;
use thiserror::Error;
pub(crate) use write::write;

/// Some hundred times a large chart.
const LARGEST_INPUT: u64 = 32 << 20;

#[derive(Debug, Error)]
pub(crate) enum Error {
    #[error("cannot read {file}: {why}")]
    Unreadable { file: String, why: String },
    #[error("{file}: document {document}, line {line}: {problem}")]
    Broken { file: String, document: usize, line: u64, problem: String },
    #[error("cannot write YAML: {0}")]
    Unwritable(#[from] libyaml_safer::Error),
}

/// The objects in a file, or on standard input for `-`, with lists flattened.
pub(crate) fn load(path: &Path) -> Result<Vec<Value>, Error> {
    load_with(path, read::objects)
}

/// The documents in a file that need not be Kubernetes objects.
pub(crate) fn load_documents(path: &Path) -> Result<Vec<Value>, Error> {
    load_with(path, read::documents)
}

pub(crate) fn first_document(text: &str) -> Option<Value> {
    read::documents(text).ok()?.into_iter().next()
}

fn load_with(path: &Path, read: fn(&str) -> Result<Vec<Value>, read::Broken>) -> Result<Vec<Value>, Error> {
    let is_stdin = path == Path::new("-");
    let file = if is_stdin { "standard input".into() } else { path.display().to_string() };
    let mut bytes = Vec::new();
    let source: std::io::Result<Box<dyn Read>> =
        if is_stdin { Ok(Box::new(std::io::stdin())) } else { File::open(path).map(|file| Box::new(file) as _) };
    let text = match source.and_then(|source| source.take(LARGEST_INPUT + 1).read_to_end(&mut bytes)) {
        Ok(size) if size as u64 > LARGEST_INPUT => Err("it is over the limit of 32 MiB; split it".into()),
        Ok(_) => decode(bytes),
        Err(error) => Err(error.to_string()),
    };
    let text = text.map_err(|why| Error::Unreadable { file: file.clone(), why })?;
    read(&text).map_err(|read::Broken { document, line, problem }| Error::Broken { file, document, line, problem })
}

/// UTF-8, or the UTF-16 that PowerShell's `>` writes.
fn decode(bytes: Vec<u8>) -> Result<String, String> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let (pairs, rest) = bytes.as_chunks();
        let units: Vec<_> = pairs.iter().copied().map(unit).collect();
        String::from_utf16(&units)
            .ok()
            .filter(|_| rest.is_empty())
            .ok_or_else(|| "it is not valid UTF-16; save it as UTF-8".to_owned())
    };
    match bytes.as_slice() {
        [0xff, 0xfe, ..] | [1..0x80, 0, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..0x80, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8(bytes).map_err(|error| {
            let before = error.as_bytes().split_at(error.utf8_error().valid_up_to()).0;
            format!("line {} is not valid UTF-8; save it as UTF-8", before.split(|byte| *byte == b'\n').count())
        }),
    }
}

/// The string at a JSON pointer.
pub(crate) fn text<'a>(object: &'a Value, pointer: &str) -> Option<&'a str> {
    object.pointer(pointer)?.as_str()
}

/// YAML for people to read, not for a program to apply.
pub(crate) fn for_reading(value: &Value) -> String {
    serde_yaml::to_string(value).unwrap_or_default()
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
            let written = String::from_utf8(write([object.clone(), object.clone()]).unwrap()).unwrap();
            prop_assert_eq!(read::objects(&written).unwrap(), [object.clone(), object], "{}", written);
        }

        #[test]
        fn no_text_causes_a_panic(text in "([-?:,\\[\\]{}#&*!|>'\"%@`a0\\\\ \t\n\r\u{85}é]|---|<<|!!|\\.\\.\\.){0,24}") {
            prop_assert!(read::objects(&text).err().is_none_or(|broken| broken.line > 0));
        }
    }
}
