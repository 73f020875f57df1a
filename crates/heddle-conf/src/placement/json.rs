//! Placement rules in JSON, inline or in a file of their own.

use heddle_model::{Fallback, MappingAction, MappingRule, Matcher};
use serde_json::Value;

use super::targets::Targets;
use crate::problem::{Source, quoted};
use crate::reader::Reader;
use crate::text::Text;

pub(super) const INLINE: &str = "yarn.scheduler.capacity.mapping-rule-json";
pub(super) const FILE: &str = "yarn.scheduler.capacity.mapping-rule-json-file";

const FIELDS: [&str; 8] =
    ["type", "matches", "policy", "parentQueue", "fallbackResult", "create", "value", "customPlacement"];
const POLICIES: &str = "specified, reject, defaultQueue, user, applicationName, primaryGroup, primaryGroupUser, \
                        secondaryGroup, secondaryGroupUser, setDefaultQueue or custom";

pub(super) fn read(reader: &mut Reader, targets: &Targets) -> Vec<MappingRule> {
    let Some((source, document)) = document(reader) else { return Vec::new() };
    let Some(entries) = document.get("rules").and_then(Value::as_array) else {
        let problem = source.problem(r#"there is no list of rules; write {"rules": [...]}"#);
        // Hadoop takes an object without the field as an empty list.
        match document.is_object() && document.get("rules").is_none() {
            true => reader.add_warning(problem),
            false => reader.add_error(problem),
        }
        return Vec::new();
    };
    let mut rules = Vec::new();
    for (entry, number) in entries.iter().zip(1_usize..) {
        let names = entry.as_object().into_iter().flat_map(|fields| fields.keys());
        for name in names.filter(|name| !FIELDS.contains(&name.as_str())) {
            let fields = FIELDS.join(", ");
            reader.add_warning(
                source.problem(format!("rule {number}: {} is ignored; a rule has {fields}", quoted(name))),
            );
        }
        match (matcher(entry), action(entry, targets)) {
            (Ok(matcher), Ok(action)) => rules.push(MappingRule { matcher, action }),
            (matcher, action) => {
                for fault in matcher.err().into_iter().chain(action.err()) {
                    reader.add_error(source.problem(format!("rule {number}: {fault}")));
                }
            }
        }
    }
    rules
}

/// Inline rules beat the file.
fn document(reader: &mut Reader) -> Option<(Source, Value)> {
    let (source, parsed) = match (reader.text(INLINE).filter(|text| !text.is_empty()), reader.path(FILE)) {
        (Some(inline), _) => (reader.source(INLINE), serde_json::from_str(&inline)),
        (None, Some(name)) => {
            let text = Text::read(&reader.folder().join(name)).map_err(|problem| reader.error(FILE, problem)).ok()?;
            let parsed = serde_json::from_str(&text.content);
            let origin = parsed.as_ref().err().map_or(text.origin.clone(), |error| text.origin.at_line(error.line()));
            (Source { key: FILE.to_owned(), origin: Some(origin) }, parsed)
        }
        (None, None) => {
            reader.warn(super::FORMAT, format!("there are no rules; set {INLINE} or {FILE}"));
            return None;
        }
    };
    let document = parsed.map_err(|error| reader.add_error(source.problem(format!("bad JSON: {error}")))).ok()?;
    Some((source, document))
}

fn matcher(entry: &Value) -> Result<Matcher, String> {
    let name = required(entry, "matches")?;
    match (required(entry, "type")?.as_str(), name.as_str()) {
        ("user", "*") => Ok(Matcher::All),
        ("user", _) => Ok(Matcher::User(name)),
        ("group", "*") => Err(r#"a group cannot be "*"; to match everyone, use the type user"#.to_owned()),
        ("group", _) => Ok(Matcher::Group(name)),
        ("application", _) => Ok(Matcher::Application(name)),
        (other, _) => Err(format!("the type {} is not user, group or application", quoted(other))),
    }
}

fn action(entry: &Value, targets: &Targets) -> Result<MappingAction, String> {
    let fallback = match field(entry, "fallbackResult")?.as_deref() {
        None | Some("skip") => Fallback::Skip,
        Some("placeDefault") => Fallback::PlaceDefault,
        Some("reject") => Fallback::Reject,
        Some(other) => return Err(format!("the fallbackResult {} is not skip, placeDefault or reject", quoted(other))),
    };
    let create = field(entry, "create")?.map_or(Ok(true), |text| text.to_lowercase().parse());
    let mut create = create.map_err(|_| "create must be true or false")?;
    let parent = field(entry, "parentQueue")?.map(|parent| parent + ".").unwrap_or_default();
    let path = match required(entry, "policy")?.as_str() {
        "reject" => return Ok(MappingAction::Reject),
        "setDefaultQueue" => return required(entry, "value").map(MappingAction::SetDefault),
        "defaultQueue" => {
            create = false;
            "%default".to_owned()
        }
        "specified" => "%specified".to_owned(),
        "custom" => required(entry, "customPlacement")?,
        "user" => parent + "%user",
        "applicationName" => parent + "%application",
        "primaryGroup" => parent + "%primary_group",
        "primaryGroupUser" => parent + "%primary_group.%user",
        "secondaryGroup" => parent + "%secondary_group",
        "secondaryGroupUser" => parent + "%secondary_group.%user",
        other => return Err(format!("the policy {} is not {POLICIES}", quoted(other))),
    };
    targets.check(&path)?;
    Ok(MappingAction::Place { path, create, fallback })
}

fn required(entry: &Value, name: &str) -> Result<String, String> {
    field(entry, name)?.filter(|text| !text.is_empty()).ok_or_else(|| format!("give it a {name:?} field"))
}

/// Hadoop's parser takes a number or a boolean as its text, and the other way round.
fn field(entry: &Value, name: &str) -> Result<Option<String>, String> {
    match &entry[name] {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text.clone())),
        Value::Array(_) | Value::Object(_) => Err(format!("give {name:?} one value, and write a rule for each")),
        plain => Ok(Some(plain.to_string())),
    }
}
