//! From objects to text that means the same in YAML 1.1 and 1.2.

use libyaml_safer::{Emitter, Encoding, Error, Event, MappingStyle, ScalarStyle, SequenceStyle};
use serde_json::Value;

use super::scalar;
use crate::resource::is_invisible;

pub(crate) fn write(objects: impl IntoIterator<Item = Value>) -> Result<Vec<u8>, super::Error> {
    let mut output = String::new();
    for object in objects {
        // A stream each, so that no document needs an end marker, which not every tool reads.
        let mut document = Vec::new();
        let mut emitter = Emitter::new();
        emitter.set_output_string(&mut document);
        emitter.set_unicode(true);
        emitter.set_width(-1);
        emitter.emit(Event::stream_start(Encoding::Utf8))?;
        emitter.emit(Event::document_start(None, &[], false))?;
        node(&mut emitter, &object)?;
        emitter.emit(Event::document_end(true))?;
        emitter.flush()?;
        // libyaml writes these as they are. `string` has put each in double quotes, where an escape means the same.
        for character in String::from_utf8_lossy(&document).chars() {
            if is_invisible(character) {
                output.extend(format!("\\U{:08X}", u32::from(character)).chars());
            } else {
                output.push(character);
            }
        }
    }
    Ok(output.into_bytes())
}

fn node(emitter: &mut Emitter, value: &Value) -> Result<(), Error> {
    match value {
        Value::String(text) => string(emitter, text),
        Value::Array(items) => {
            emitter.emit(Event::sequence_start(None, None, true, SequenceStyle::Block))?;
            items.iter().try_for_each(|item| node(emitter, item))?;
            emitter.emit(Event::sequence_end())
        }
        Value::Object(fields) => {
            emitter.emit(Event::mapping_start(None, None, true, MappingStyle::Block))?;
            fields.iter().try_for_each(|(key, field)| string(emitter, key).and_then(|()| node(emitter, field)))?;
            emitter.emit(Event::mapping_end())
        }
        _ => emitter.emit(Event::scalar(None, None, &value.to_string(), true, false, ScalarStyle::Plain)),
    }
}

fn string(emitter: &mut Emitter, text: &str) -> Result<(), Error> {
    let is_ordinary = !text.contains(|c: char| c.is_control() && c != '\n' || is_invisible(c));
    // Dates, sexagesimals and the like differ between readers, and none starts with a letter.
    let is_word = text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '/')
        && scalar::resolve(text).is_some_and(|value| value.is_string());
    let style = match text.trim_end_matches('\n').contains('\n') {
        true if is_ordinary && !text.ends_with("\n\n") => ScalarStyle::Literal,
        false if is_ordinary && is_word && !text.ends_with('\n') => ScalarStyle::Plain,
        _ => ScalarStyle::DoubleQuoted,
    };
    emitter.emit(Event::scalar(None, None, text, true, true, style))
}
