//! From text to objects.

use std::collections::HashMap;

use libyaml_safer::{EventData, Parser, ScalarStyle};
use serde::Deserialize;
use serde_json::{Map, Value, value::RawValue};

use super::scalar;

/// How much all aliases together may add, in bytes of memory, roughly.
const LARGEST_EXPANSION: usize = 64 << 20;
/// The same for a whole file. A tiny mapping takes a hundred times its text.
const LARGEST_TREE: usize = 256 << 20;
const NODE_SIZE: usize = 64;
const SEQUENCE_SIZE: usize = 128;
const MAPPING_SIZE: usize = 640;
const DEEPEST: usize = 200;

#[derive(Debug)]
pub(super) struct Broken {
    pub document: usize,
    pub line: u64,
    pub problem: String,
}

pub(super) fn objects(text: &str) -> Result<Vec<Value>, Broken> {
    read_all(text, Reader { wants_objects: true, ..Reader::default() })
}

pub(super) fn documents(text: &str) -> Result<Vec<Value>, Broken> {
    read_all(text, Reader::default())
}

fn read_all(text: &str, mut reader: Reader) -> Result<Vec<Value>, Broken> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    for (first_line, chunk) in split(&text) {
        // Most JSON is YAML too, but not a stream of objects, tabs, or an escaped surrogate pair.
        let values = serde_json::Deserializer::from_str(chunk).into_iter().collect::<Result<Vec<&RawValue>, _>>();
        match values {
            Ok(values) if values.iter().all(|value| value.get().starts_with('{')) => {
                reader.line = first_line;
                values.into_iter().try_for_each(|value| reader.read_json(value.get()))?;
            }
            _ => reader.read(chunk, first_line)?,
        }
    }
    Ok(reader.objects)
}

/// Cuts at each `---`, as kubectl does before it parses. Each piece comes with the number of its first line.
fn split(text: &str) -> Vec<(u64, &str)> {
    let (mut chunks, mut start, mut first_line, mut offset) = (Vec::new(), 0, 1, 0);
    for (number, line) in (1..).zip(text.split_inclusive('\n')) {
        // Files that were joined keep their byte-order marks.
        let rest = line.trim_start_matches('\u{feff}').strip_prefix("---").map(str::trim);
        if rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('#')) {
            chunks.extend(text.get(start..offset).map(|chunk| (first_line, chunk)));
            (start, first_line) = (offset + line.len(), number + 1);
        }
        offset += line.len();
    }
    chunks.extend(text.get(start..).map(|chunk| (first_line, chunk)));
    chunks.into_iter().map(|(line, chunk)| (line, chunk.trim_start_matches('\u{feff}'))).collect()
}

#[derive(Default)]
struct Reader {
    /// Each document must be a Kubernetes object, or a list of them.
    wants_objects: bool,
    objects: Vec<Value>,
    /// How many documents with content are behind us.
    documents: usize,
    first_line: u64,
    line: u64,
    anchors: HashMap<String, Node>,
    expanded: usize,
    /// The memory that all nodes so far take, roughly.
    built: usize,
}

#[derive(Clone)]
struct Node {
    value: Value,
    size: usize,
    depth: usize,
    /// It is an unquoted `<<`.
    is_merge_key: bool,
}

type Events<'a> = Parser<&'a [u8]>;

impl Reader {
    fn read_json(&mut self, text: &str) -> Result<(), Broken> {
        // Brackets in strings count too, which errs on the safe side.
        let size = |byte| match byte {
            b'{' => MAPPING_SIZE,
            b'[' => SEQUENCE_SIZE,
            b',' | b':' => NODE_SIZE,
            _ => 1,
        };
        self.build(text.bytes().map(size).sum())?;
        let document = serde_json::from_str(text).map_err(|error| self.broken(&error.to_string()))?;
        self.accept(document, self.line)
    }

    fn read(&mut self, chunk: &str, first_line: u64) -> Result<(), Broken> {
        // A directive belongs to the document after the cut, and changes nothing that we read.
        if chunk.lines().all(|line| line.starts_with(['%', '#']) || line.trim().is_empty()) {
            return Ok(());
        }
        // kubectl ends every line, the last too, which a block scalar there keeps.
        let chunk = if chunk.ends_with('\n') { chunk.to_owned() } else { format!("{chunk}\n") };
        (self.first_line, self.line) = (first_line, first_line);
        if let Some(at) = chunk.find(|c: char| c.is_control() && !"\t\n\r\u{85}".contains(c)) {
            self.line += chunk.split_at(at).0.matches('\n').count() as u64;
            return Err(self.broken("control characters are not allowed"));
        }
        let mut events = Parser::new();
        events.set_input(chunk.as_bytes());
        loop {
            match self.next(&mut events)? {
                EventData::StreamEnd => return Ok(()),
                EventData::DocumentStart { .. } => {
                    self.anchors.clear();
                    let first = self.next(&mut events)?;
                    let line = self.line;
                    let root = self.node(&mut events, first, 0)?;
                    // Reading on to its end finds what is left over after a wrongly indented line.
                    self.next(&mut events)?;
                    self.accept(root.value, line)?;
                }
                _ => {}
            }
        }
    }

    fn accept(&mut self, document: Value, line: u64) -> Result<(), Broken> {
        if !document.is_null() {
            self.line = line;
            if self.wants_objects {
                self.flatten(document)?;
            } else {
                self.objects.push(document);
            }
            self.documents += 1;
        }
        Ok(())
    }

    fn flatten(&mut self, value: Value) -> Result<(), Broken> {
        let Value::Object(mut object) = value else {
            return Err(self.broken("this is not a Kubernetes object; was something else printed into the manifests?"));
        };
        let Some(kind) = object.get("kind").and_then(Value::as_str).map(str::to_owned) else {
            return if object.is_empty() {
                Ok(())
            } else {
                Err(self.broken("this object has no kind; was something else printed into the manifests?"))
            };
        };
        let item_kind = kind.strip_suffix("List").filter(|kind| kind.is_empty() || object.contains_key("items"));
        let Some(item_kind) = item_kind else {
            self.objects.push(Value::Object(object));
            return Ok(());
        };
        let items = Option::<Vec<Value>>::deserialize(object.remove("items").unwrap_or_default());
        for mut item in items.map_err(|_| self.broken("the items of a list must be a sequence"))?.unwrap_or_default() {
            // The API server leaves these out of the items of a typed list.
            if let (Some(item), Some(version)) =
                (item.as_object_mut().filter(|_| !item_kind.is_empty()), object.get("apiVersion"))
            {
                item.entry("kind").or_insert_with(|| item_kind.into());
                item.entry("apiVersion").or_insert_with(|| version.clone());
            }
            self.flatten(item)?;
        }
        Ok(())
    }

    fn next(&mut self, events: &mut Events) -> Result<EventData, Broken> {
        let event = events.parse().map_err(|error| {
            self.line = error.problem_mark().map_or(self.line, |mark| self.first_line + mark.line);
            let context = error.context().zip(error.context_mark());
            let context =
                context.map(|(what, mark)| format!(" {what} that starts on line {}", self.first_line + mark.line));
            self.broken(&format!("{}{}", error.problem(), context.unwrap_or_default()))
        })?;
        self.line = self.first_line + event.start_mark.line;
        Ok(event.data)
    }

    fn node(&mut self, events: &mut Events, first: EventData, level: usize) -> Result<Node, Broken> {
        let mut node = Node { value: Value::Null, size: NODE_SIZE, depth: 0, is_merge_key: false };
        self.limit_depth(level)?;
        let anchor = match first {
            EventData::Alias { anchor } => return self.expand(&anchor, level),
            EventData::Scalar { anchor, tag, value, style, .. } => {
                node.size += value.len();
                self.build(node.size)?;
                node.is_merge_key = value == "<<" && style == ScalarStyle::Plain;
                node.value = self.scalar(value, tag.as_deref(), style)?;
                anchor
            }
            EventData::SequenceStart { anchor, .. } => {
                node.size += SEQUENCE_SIZE;
                self.build(node.size)?;
                let mut items = Vec::new();
                while let Some(item) = self.member(events, &mut node, level)? {
                    items.push(item.value);
                }
                node.value = items.into();
                anchor
            }
            EventData::MappingStart { anchor, .. } => {
                node.size += MAPPING_SIZE;
                self.build(node.size)?;
                let mut fields = Map::new();
                while let Some(key) = self.member(events, &mut node, level)? {
                    let value = self.member(events, &mut node, level)?.map(|value| value.value).unwrap_or_default();
                    self.set(&mut fields, key, value)?;
                }
                node.value = fields.into();
                anchor
            }
            _ => return Err(self.broken("a value is missing")),
        };
        if let Some(anchor) = anchor {
            self.charge(node.size)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    /// The next node inside `parent`, if there is one.
    fn member(&mut self, events: &mut Events, parent: &mut Node, level: usize) -> Result<Option<Node>, Broken> {
        let first = self.next(events)?;
        if matches!(first, EventData::SequenceEnd | EventData::MappingEnd) {
            return Ok(None);
        }
        let member = self.node(events, first, level + 1)?;
        (parent.size, parent.depth) = (parent.size + member.size, parent.depth.max(member.depth + 1));
        Ok(Some(member))
    }

    /// As in kubectl, whatever comes later wins, a merge included.
    fn set(&self, fields: &mut Map<String, Value>, key: Node, value: Value) -> Result<(), Broken> {
        if key.is_merge_key {
            let sources = if let Value::Array(sources) = value { sources } else { vec![value] };
            for source in sources.into_iter().rev() {
                let Value::Object(source) = source else {
                    return Err(self.broken("<< needs a mapping, or a list of them"));
                };
                fields.extend(source);
            }
            return Ok(());
        }
        let key = match key.value {
            Value::String(key) => key,
            key @ (Value::Bool(_) | Value::Number(_)) => key.to_string(),
            _ => return Err(self.broken("a key must be text; is this a template that was not rendered?")),
        };
        fields.insert(key, value);
        Ok(())
    }

    fn scalar(&self, text: String, tag: Option<&str>, style: ScalarStyle) -> Result<Value, Broken> {
        let is_typed = match tag.map(|tag| tag.trim_start_matches("tag:yaml.org,2002:")) {
            None => style == ScalarStyle::Plain,
            Some("binary") => return Err(self.broken("!!binary is not supported; write the text itself")),
            Some(tag) => matches!(tag, "int" | "float" | "bool" | "null"),
        };
        if !is_typed {
            return Ok(text.into());
        }
        scalar::resolve(&text)
            .ok_or_else(|| self.broken(&format!("{text} is no number that Kubernetes knows; put it in quotes")))
    }

    fn expand(&mut self, anchor: &str, level: usize) -> Result<Node, Broken> {
        let unknown =
            |reader: &Self| reader.broken(&format!("there is no anchor &{anchor} before this in the document"));
        let (size, depth) =
            self.anchors.get(anchor).map(|node| (node.size, node.depth)).ok_or_else(|| unknown(self))?;
        self.charge(size)?;
        self.limit_depth(level + depth)?;
        self.anchors.get(anchor).cloned().ok_or_else(|| unknown(self))
    }

    fn charge(&mut self, size: usize) -> Result<(), Broken> {
        self.expanded += size;
        if self.expanded > LARGEST_EXPANSION {
            Err(self.broken("anchors and aliases expand to over the limit of 64 MiB"))
        } else {
            Ok(())
        }
    }

    fn build(&mut self, size: usize) -> Result<(), Broken> {
        self.built += size;
        if self.built > LARGEST_TREE {
            Err(self.broken(
                "the file has so many small values that they take over the limit of 256 MiB of memory; split it",
            ))
        } else {
            Ok(())
        }
    }

    fn limit_depth(&self, depth: usize) -> Result<(), Broken> {
        if depth > DEEPEST { Err(self.broken("this is nested over the limit of 200 levels")) } else { Ok(()) }
    }

    fn broken(&self, problem: &str) -> Broken {
        Broken { document: self.documents + 1, line: self.line, problem: problem.into() }
    }
}
