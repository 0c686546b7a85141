//! `wrap`: manifests in, manifests out, with the named StatefulSets folded into one chain.

mod pruning;
mod shared_config;

use std::{io::Write, path::Path};

use serde_json::{Map, Value, json};

use super::{
    Error,
    arguments::{ConnectionFlags, Wrap},
    size, warn,
};
use crate::planner::{
    Mistake, check_name,
    foreign::{self, Guard},
};
use crate::yaml::{self, text};

type Fields = Map<String, Value>;

pub(super) async fn run(connection: &ConnectionFlags, options: &Wrap) -> Result<(), Error> {
    let mut objects = Vec::new();
    for file in &options.filename {
        objects.extend(yaml::load(file)?);
    }
    let mut chain = outline(options, &objects)?;
    let positions = fill(&mut chain, &objects)?;
    let folded: Vec<_> = positions.iter().filter_map(|position| objects.get(*position)).collect();
    let namespace = place(&mut chain, &folded)?;
    schedule(&mut chain, &folded)?;
    label(&mut chain, &folded)?;
    let chain = Value::Object(chain);
    size::check(&chain)?;

    for warning in &shared_config::warnings(&folded, &objects) {
        warn(warning);
    }
    if !options.offline {
        pruning::refuse_if_pruned(connection, namespace, &folded).await?;
    }

    // The chain takes the place of the last, so that whatever came before a StatefulSet still does.
    let (last, mut chain) = (positions.iter().max().copied(), Some(chain));
    let output = objects.into_iter().enumerate().filter_map(|(position, object)| {
        if positions.contains(&position) { chain.take_if(|_| Some(position) == last) } else { Some(object) }
    });
    Ok(std::io::stdout().write_all(yaml::write(output)?.as_bytes())?)
}

fn is_stateful_set(object: &Value) -> bool {
    text(object, "/kind") == Some("StatefulSet") && text(object, "/apiVersion") == Some("apps/v1")
}

fn name(object: &Value) -> &str {
    text(object, "/metadata/name").unwrap_or_default()
}

fn is_chain_name(name: &str) -> bool {
    let is_label = |label: &str| !label.is_empty() && !matches!(check_name(label), Err(Mistake::NameInvalid(_)));
    name.len() <= 63 && name.split('.').all(is_label)
}

fn marks_ownership(key: &str) -> bool {
    foreign::marks_ownership(key) || foreign::is_digested_ownership(key)
}

fn found(objects: &[Value]) -> Vec<&str> {
    objects.iter().filter(|object| is_stateful_set(object)).map(name).collect()
}

/// The mapping under `key`, made if there is none.
fn section<'a>(fields: &'a mut Fields, key: &str) -> Result<&'a mut Fields, Error> {
    let field = fields.entry(key).or_insert(Value::Null);
    if field.is_null() {
        *field = json!({});
    }
    field.as_object_mut().ok_or_else(|| Error::Refused(format!("in the --chain file, {key} must be a mapping")))
}

/// The chain without its templates, from `--chain` or `--order`.
fn outline(options: &Wrap, objects: &[Value]) -> Result<Fields, Error> {
    let mut chain = match &options.chain {
        Some(file) => read_outline(file)?,
        None => outline_in_order(&options.order, objects)?,
    };
    chain.entry("apiVersion").or_insert(json!("rolloutchain.dev/v1alpha1"));
    let metadata = section(&mut chain, "metadata")?;
    metadata.extend(options.name.iter().map(|name| ("name".into(), json!(name))));
    match metadata.get("name").and_then(Value::as_str) {
        None => return Err(Error::Usage("the chain has no name; pass --name".into())),
        Some(name) if !is_chain_name(name) => {
            return Err(Error::Usage(format!(
                "the chain's name {name:?} must be 1 to 63 lower-case letters, digits, inner dashes and dots"
            )));
        }
        Some(_) => {}
    }
    // The StatefulSets may be running already, and must outlive a rollback that removes the chain.
    let spec = section(&mut chain, "spec")?;
    spec.entry("adopt").or_insert(json!(true));
    spec.entry("deletionPolicy").or_insert(json!("Orphan"));
    Ok(chain)
}

fn read_outline(file: &Path) -> Result<Fields, Error> {
    match <[Value; 1]>::try_from(yaml::load(file)?) {
        Ok([Value::Object(chain)]) if chain.get("kind").is_some_and(|kind| kind == "RolloutChain") => Ok(chain),
        _ => Err(Error::Refused(format!("{} must hold one RolloutChain and nothing else", file.display()))),
    }
}

fn outline_in_order(order: &[String], objects: &[Value]) -> Result<Fields, Error> {
    let order = match found(objects) {
        _ if !order.is_empty() => order.iter().map(|name| name.trim()).collect(),
        names if names.is_empty() => return Err(Error::Refused("the input has no StatefulSet".into())),
        names if names.len() == 1 => names,
        names => {
            let example = names.join(",");
            return Err(Error::Usage(format!(
                "there are several StatefulSets; give their order, such as --order {example}"
            )));
        }
    };
    let steps: Vec<_> = order.into_iter().map(|name| json!({"name": name})).collect();
    Ok(Fields::from_iter([("kind".into(), json!("RolloutChain")), ("spec".into(), json!({"steps": steps}))]))
}

/// Gives each step its StatefulSet as the template, and returns where those are among the objects.
fn fill(chain: &mut Fields, objects: &[Value]) -> Result<Vec<usize>, Error> {
    let prefix = section(chain, "metadata")?.get("name").and_then(Value::as_str).unwrap_or_default().to_owned();
    let steps =
        section(chain, "spec")?.get_mut("steps").and_then(Value::as_array_mut).filter(|steps| !steps.is_empty());
    let mut positions = Vec::new();
    for step in steps.ok_or_else(|| Error::Refused("the --chain file has no spec.steps".into()))? {
        let own = text(step, "/name").unwrap_or_default();
        let names = text(step, "/template/metadata/name")
            .map_or_else(|| vec![own.to_owned(), format!("{prefix}-{own}")], |name| vec![name.into()]);
        let (position, set) = find(&names, objects)?;
        if positions.contains(&position) {
            return Err(Error::Usage(format!("StatefulSet {} is named twice", name(set))));
        }
        if step.pointer("/template/spec").is_some() {
            return Err(Error::Refused(format!(
                "step {own} of the --chain file has a template.spec, which would be lost; remove it"
            )));
        }
        check_name(name(set)).map_err(|why| Error::Refused(format!("it cannot be a step: {why}")))?;
        let template = template(set, step.pointer("/template/metadata"));
        step.as_object_mut().map(|step| step.insert("template".into(), template));
        positions.push(position);
    }
    Ok(positions)
}

/// The one StatefulSet with the first of these names that any has.
fn find<'a>(names: &[String], objects: &'a [Value]) -> Result<(usize, &'a Value), Error> {
    for wanted in names {
        let mut matches =
            objects.iter().enumerate().filter(|(_, object)| is_stateful_set(object) && name(object) == wanted);
        match (matches.next(), matches.next()) {
            (Some(only), None) => return Ok(only),
            (Some(_), Some(_)) => {
                return Err(Error::Refused(format!(
                    "the input has several StatefulSets named {wanted}; wrap one namespace at a time"
                )));
            }
            (None, _) => {}
        }
    }
    let (wanted, found) = (names.first().map_or("", String::as_str), found(objects));
    let found = if found.is_empty() { "none".into() } else { found.join(", ") };
    Err(Error::Usage(format!("the input has no StatefulSet {wanted}; it has {found}")))
}

fn template(set: &Value, extra: Option<&Value>) -> Value {
    let mut metadata = Fields::from_iter([("name".into(), json!(name(set)))]);
    for key in ["labels", "annotations"] {
        let map = |metadata: Option<&Value>| metadata?.get(key)?.as_object().cloned();
        let mut kept = map(set.get("metadata")).unwrap_or_default();
        // In a template, a chart's prune options would overwrite those that `protect` has set.
        kept.retain(|key, _| !marks_ownership(key) && Guard::ALL.iter().all(|guard| guard.key != key));
        kept.extend(map(extra).unwrap_or_default());
        metadata.extend((!kept.is_empty()).then(|| (key.into(), Value::Object(kept))));
    }
    json!({"metadata": metadata, "spec": set.get("spec")})
}

/// Puts the chain in its StatefulSets' namespace, and returns that if any of them names one.
fn place(chain: &mut Fields, folded: &[&Value]) -> Result<Option<String>, Error> {
    let metadata = section(chain, "metadata")?;
    let named = folded.iter().filter_map(|set| text(set, "/metadata/namespace"));
    let mut namespaces: Vec<_> = named
        .chain(metadata.get("namespace").and_then(Value::as_str))
        .filter(|name| !name.is_empty())
        .map(str::to_owned)
        .collect();
    namespaces.sort();
    namespaces.dedup();
    if namespaces.len() > 1 {
        return Err(Error::Refused(format!(
            "a chain lives in one namespace, and these are in {}; wrap each by itself",
            namespaces.join(" and ")
        )));
    }
    metadata.extend(namespaces.first().map(|namespace| ("namespace".into(), json!(namespace))));
    Ok(namespaces.pop())
}

/// Gives the chain the labels that its StatefulSets share, so that `kubectl apply -l` picks it in their place.
fn label(chain: &mut Fields, folded: &[&Value]) -> Result<(), Error> {
    let all: Vec<_> = folded.iter().map(|set| set.pointer("/metadata/labels")).collect();
    let first = all.first().copied().flatten().and_then(Value::as_object).into_iter().flatten();
    for (key, value) in first.filter(|(key, _)| !marks_ownership(key)) {
        if all.iter().all(|labels| labels.and_then(|labels| labels.get(key)) == Some(value)) {
            section(section(chain, "metadata")?, "labels")?.entry(key).or_insert_with(|| value.clone());
        }
    }
    Ok(())
}

/// Puts the chain in the last of its StatefulSets' Argo CD waves, so that whatever came before one still does.
fn schedule(chain: &mut Fields, folded: &[&Value]) -> Result<(), Error> {
    const WAVE: &str = "argocd.argoproj.io/sync-wave";
    let wave = |set: &Value| set.pointer("/metadata/annotations")?.get(WAVE)?.as_str()?.parse::<i64>().ok();
    if let Some(last) = folded.iter().map(|set| wave(set).unwrap_or(0)).max().filter(|last| *last != 0) {
        section(section(chain, "metadata")?, "annotations")?.entry(WAVE).or_insert(json!(last.to_string()));
    }
    Ok(())
}
